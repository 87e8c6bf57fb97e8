"""A user who asks, sends batches, runs and edits in any order, against a billing server."""

import json
import re
import shutil
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from mock_server import chat_server, completion

import judgebudget as jb
from judgebudget.judges import OpenAIJudge

MODEL, POLICY = jb.SystemModel(scale=(0, 100)), jb.MinError(rule="uniform")


def grade(rubric, text):
    """Return a score by which the question that it answers can be told."""
    return zlib.crc32(f"{rubric}/{text}".encode()) % 101


class CampaignMachine(RuleBasedStateMachine):
    """The server's own bill is the truth. An edit may be refused, and must then change nothing."""

    def __init__(self):
        super().__init__()
        self.stack, self.folder = ExitStack(), Path(tempfile.mkdtemp())
        self.url, _ = self.stack.enter_context(chat_server(self.respond))
        self.texts = {(s, f"p{p}"): f"text-{s}-{p}" for s in "ab" for p in range(8)}
        self.rubric, self.price, self.budget = "rubric-0", 0.01, 0.06
        self.bills, self.batches, self.sheets, self.given_up = [], [], [], 0.0
        self.campaign = jb.Campaign.create(self.folder / "c.db", **self.settings(), random_seed=0)

    def settings(self):
        rows = [(*key, text) for key, text in self.texts.items()]
        answers = pd.DataFrame(rows, columns=["system", "prompt", "text"])
        costs = {"mini": self.price, "human": 0.01}
        return {
            "answers": answers,
            "model": MODEL,
            "policy": POLICY,
            "costs": costs,
            "budget": self.budget,
        }

    def judges(self):
        settings = {"rubric": self.rubric, "scale": (0, 100), "price_per_call": self.price}
        return {"mini": OpenAIJudge("m", base_url=self.url, **settings)}

    def reply(self, body):
        rubric, text = (re.search(rf"{n}-[\w-]+", json.dumps(body))[0] for n in ("rubric", "text"))
        return completion(f"Score: {grade(rubric, text)}")

    def respond(self, body):
        self.bills.append(self.price)
        return self.reply(body)

    def edit(self, **changes):
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        try:
            self.campaign.copy().preview(1, self.judges())
            self.campaign.resume_with(**self.settings())
        except jb.JudgeBudgetError:
            vars(self).update(before)

    @rule(n=st.integers(1, 4))
    def ask_people(self, n):
        self.sheets.append(self.campaign.sheet(self.campaign.ask(n, judge="human")))
        self.bills += [0.01] * len(self.sheets[-1])

    @precondition(lambda self: self.sheets)
    @rule()
    def tell_people(self):
        sheet = self.sheets.pop(0)
        self.campaign.tell(sheet.assign(score=[grade("", text) for text in sheet["text"]]))

    @rule(n=st.integers(1, 6))
    def send_a_batch(self, n):
        path = self.folder / f"batch-{len(self.bills)}.jsonl"
        if len(self.campaign.ask_batch(path, self.judges(), n)):
            lines = [json.loads(line) for line in path.read_text().splitlines()]
            self.bills += [self.price / 2] * len(lines)
            responses = [
                dict(zip(("status_code", "body"), self.reply(line["body"]))) for line in lines
            ]
            results = (
                {"custom_id": a["custom_id"], "response": b} for a, b in zip(lines, responses)
            )
            path.write_text("\n".join(map(json.dumps, results)))
            self.batches.append(path)

    @precondition(lambda self: self.batches)
    @rule(twice=st.booleans())
    def tell_a_batch(self, twice):
        path = self.batches.pop(0)
        for _ in range(1 + twice):
            self.campaign.tell(path, judges=self.judges())

    @rule()
    def run(self):
        self.campaign.run(self.judges(), workers=2, progressbar=False)

    @rule()
    def give_up(self):
        """Money that the user releases may be spent twice, which is theirs to answer for."""
        self.given_up += self.campaign.reserved
        self.campaign.cancel()

    @rule()
    def reopen(self):
        self.campaign.close()
        self.campaign = jb.Campaign.open(self.folder / "c.db")

    @rule(system=st.sampled_from("abc"), prompt=st.integers(0, 7), version=st.integers(0, 2))
    def change_a_text(self, system, prompt, version):
        self.edit(texts=self.texts | {(system, f"p{prompt}"): f"text-{prompt}-v{version}"})

    @rule(system=st.sampled_from("bc"))
    def remove_a_system(self, system):
        self.edit(texts={key: text for key, text in self.texts.items() if key[0] != system})

    @rule(version=st.integers(0, 2))
    def change_the_rubric(self, version):
        self.edit(rubric=f"rubric-{version}")

    @rule(price=st.sampled_from([0.004, 0.01, 0.03]))
    def change_the_price(self, price):
        self.edit(price=price)

    @rule(step=st.sampled_from([-0.02, 0.03]))
    def change_the_budget(self, step):
        self.edit(budget=round(self.budget + step, 6))

    @invariant()
    def the_budget_holds(self):
        assert sum(self.bills) <= self.budget + self.given_up + 1e-9

    @invariant()
    def each_score_answers_its_own_question(self):
        scores = self.campaign.data().merge(self.campaign.items, on=["system", "prompt"])
        for judge, text, score in scores[["judge", "text", "score"]].to_numpy():
            assert score == grade(self.rubric if judge == "mini" else "", text)

    def teardown(self):
        try:
            while self.batches:
                self.tell_a_batch(twice=False)
            while self.sheets:
                self.tell_people()
            self.each_score_answers_its_own_question()
            calls = self.campaign.calls()
            assert (len(calls), calls["value"].count()) == (len(self.bills),) * 2
            assert abs(self.campaign.spent - sum(self.bills)) < 1e-9
        finally:
            self.campaign.close()
            self.stack.close()
            shutil.rmtree(self.folder)
