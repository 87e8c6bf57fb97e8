"""Whatever happens between a sheet and the next gate, a label stays with its answer."""

import csv
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.decisions.system_fit import SystemFit

SEEDS = st.integers(0, 2**16)
STARTS = ("=1+1 ", "-", "007", "1.50", "TRUE", 'caf\u00e9\r\n"x", ', " ", "\U0001f600" * 17_000)


def as_a_spreadsheet_would(cell, mark):
    """Take ids for numbers, show no apostrophe, cut what is long, and change the ends of lines."""
    if re.fullmatch(r"\d+(\.\d+)?", cell):
        return f"{float(cell):.6g}".replace(".", mark)
    return cell.removeprefix("'").replace("\r\n", "\n")[:20_000]


class Loop(RuleBasedStateMachine):
    """`runs` holds each system's answers, {(question, try): (text, context)}."""

    @initialize(tries=st.sampled_from([1, 2]), seed=SEEDS)
    def start(self, tries, seed):
        self.folder = tempfile.TemporaryDirectory()
        self.rng, self.made = np.random.default_rng(seed), 0
        self.order, self.labels, self.sheets = list(range(8)), {}, []
        slots = [(question, turn) for question in self.order for turn in range(tries)]
        self.runs = {name: {slot: self.answer() for slot in slots} for name in ("old", "new")}

    def teardown(self):
        self.folder.cleanup()

    def answer(self):
        self.made += 1
        start = STARTS[self.rng.choice(len(STARTS), p=[0.14] * 7 + [0.02])]
        return f"{start}{self.made}", f"Passage {self.made % 3}."

    def files(self):
        """Write the runs. A prompt's id is its place, which changes with the order."""
        paths = {}
        for name, answers in self.runs.items():
            rows = [
                (f"{self.order.index(question):03}", f"Question {question}?", *content)
                for (question, _), content in answers.items()
            ]
            table = pd.DataFrame(rows, columns=["prompt", "prompt_text", "text", "context"])
            table = table.assign(judge="mini", score=table["text"].str[-1].astype(int) % 2)
            paths[name] = Path(self.folder.name) / f"{name}.jsonl"
            table.sample(frac=1, random_state=self.rng).to_json(
                paths[name], orient="records", lines=True
            )
        return paths

    @rule(
        share=st.sampled_from([0, 0.5, 1]),
        form=st.sampled_from([",", ";", "xlsx"]),
        count=st.sampled_from([4, 10]),
    )
    def label(self, share, form, count):
        path = Path(self.folder.name) / f"{len(self.sheets)}.{'xlsx' if form == 'xlsx' else 'csv'}"
        runs = [f"{name}={file}" for name, file in self.files().items()]
        old, new = self.runs
        pair = ["--new", new, "--old", old]
        asked = ["--next", str(count), "--next-csv", str(path)]
        assert main(["gate", *runs, *map(str, self.sheets), *pair, *asked]) in (0, 3, 4)
        sheet = (pd.read_excel if form == "xlsx" else pd.read_csv)(
            path, dtype=str, keep_default_na=False
        )
        if sheet.empty:
            return
        for at, row in sheet.iterrows():
            question = int(row["prompt_text"][9:-1])
            shown = [
                content
                for (asked_of, _), content in self.runs[row["system"]].items()
                if asked_of == question and row["context"] == content[1]
                if content[0].split()[-1][:9000] in row["text"].replace(" [cut", " ")
                if row["text"].endswith(("cell]", content[0].split()[-1]))
            ]
            assert not {(question, *content) for content in shown[:1]} & self.labels.keys()
            if len(set(shown)) == 1 and self.rng.random() < share:
                self.labels[question, *shown[0]] = label = int(self.rng.integers(2))
                sheet.loc[at, "score"] = str(self.rng.choice([["0", "1"], ["fail", "Pass"]])[label])
        mark = "," if form == ";" else "."
        sheet = sheet.map(as_a_spreadsheet_would, mark=mark).sample(frac=1, random_state=self.rng)
        if form == "xlsx":
            sheet.to_excel(path, index=False)
        else:
            sheet.to_csv(path, index=False, sep=form, encoding="utf-8-sig", quoting=csv.QUOTE_ALL)
        self.sheets.append(path)

    @rule(which=st.sampled_from([0, 1]), share=st.sampled_from([0.3, 1]), text=st.booleans())
    def rerun(self, which, share, text):
        answers = list(self.runs.values())[which]
        for slot, (before, _) in answers.items():
            if self.rng.random() < share:
                answers[slot] = (
                    self.answer() if text else (before, f"Passage {self.answer()[0][-3:].strip()}!")
                )

    @rule()
    def merge(self):
        """The new system becomes the old one, and the next change starts from it."""
        old, new = self.runs
        self.runs = {old: self.runs[new], new: dict(self.runs[new])}

    @precondition(lambda self: self.sheets)
    @rule(names=st.sampled_from([("new", "old"), ("v1", "v2"), ("old", "new")]))
    def rename(self, names):
        self.runs = dict(zip(names, self.runs.values()))

    @rule()
    def reorder(self):
        self.order = self.rng.permutation(self.order).tolist()

    @invariant()
    def the_fit_sees_the_labels_of_the_present_answers(self):
        table = jb.read_systems([self.files(), *self.sheets])
        posterior = jb.SystemModel("human").fit(table, draws=10, judges=["human"], random_seed=0)
        fit = SystemFit.of(posterior)
        present = {(q, *content) for run in self.runs.values() for (q, _), content in run.items()}
        wanted = {answer: label for answer, label in self.labels.items() if answer in present}
        labels = fit.grid.means[fit.grid.judges.get_loc("human")]
        texts = fit.texts(slots := np.flatnonzero(~np.isnan(labels)))
        questions = [int(text[9:-1]) for text in texts["prompt_text"]]
        assert dict(zip(zip(questions, texts["text"], texts["context"]), labels[slots])) == wanted
        assert fit.data.set_aside == len(self.labels) - len(wanted)
        assert list(fit.grid.systems) == sorted(self.runs)


TestLoop = Loop.TestCase
TestLoop.settings = settings(max_examples=15, stateful_step_count=10)
