"""The code in the README and the manual runs, in order, against sample files and a mock judge."""

import doctest
import glob
import json
import re
import shlex
import shutil
from pathlib import Path

import make_api
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from mock_server import chat_server, completion
from simulate import answer_table, eval_table, score_table, vote_table

import judgebudget as jb
from judgebudget import datasets
from judgebudget.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def write_two_runs():
    """Write the gate's files, in which a tenth of the answers have changed, and home-made ones."""
    rng, prompt = np.random.default_rng(0), np.arange(400)
    old = pd.DataFrame(
        {"prompt": prompt, "score": rng.random(400) < 0.8, "text": "old", "cost": 0.002}
    )
    old["category"] = prompt % 4
    new = old.copy()
    new.loc[:39, ["score", "text"]] = pd.DataFrame({"score": rng.random(40) < 0.8, "text": "new"})
    Path("evals").mkdir()
    for run, path in ((old, "evals/main.jsonl"), (new, "pr.jsonl")):
        run.to_json(path, orient="records", lines=True)
    labels = pd.concat([old[:30].assign(system="old"), new[:30].assign(system="new")])
    labels.assign(judge="human").to_csv("labels.csv", index=False)
    jb.History("history").record("evals/main.jsonl", "v1")
    old[["prompt", "score"]].to_json("scored.jsonl", orient="records", lines=True)
    for name in "ab":
        rows = ({"id": n, "scores": {"overall": rng.choice(["Good", "Bad"])}} for n in range(20))
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))


def write_traces():
    """Write answers that nobody has scored, a rubric, and what two people made of them."""
    traces = answer_table({"ours": 0.6}, 120).drop(columns="system").assign(context="A passage.")
    traces.to_json("traces.jsonl", orient="records", lines=True)
    Path("rubric.md").write_text("The answer is right.")
    labels = traces.assign(judge="human", score=1 * traces["text"].str.contains("is right"))
    for rater, rows in (("ann", labels[:55]), ("bo", labels[45:100])):
        rows.assign(rater=rater).to_csv(f"labels-{rater}.csv", index=False)


@pytest.fixture
def sample_files(here):
    """Write the files that the manual and the docstrings name."""
    votes, items, _ = vote_table(0, 12, judge="mini")
    pd.concat([votes, vote_table(1, 12, 30, judge="human", world=0)[0]]).to_csv(
        "votes.csv", index=False
    )
    items.assign(system=np.resize(["old", "new"], 12)).to_csv("answers.csv", index=False)
    items.assign(text=["word " * 20 * n for n in range(1, 13)])[["item", "text"]].to_json(
        "answers.jsonl", orient="records", lines=True
    )
    scores = score_table(0, 12)[0].replace({"a": "mini", "b": "large", "c": "human"})
    scores.assign(score=(scores["score"] - 2).round().clip(1, 5)).to_csv("pilot.csv", index=False)

    renamed = {"s0": "old", "s1": "new"}
    table = eval_table(0)[0].replace({"system": renamed})
    table.assign(category=table["prompt"].str[-1] < "5").to_csv("eval.csv", index=False)
    rates = {"new": 0.9, "old": 0.5} | {f"other-{i}": 0.6 for i in range(6)}
    answer_table(rates, 200).to_json("systems.jsonl", orient="records", lines=True)

    write_two_runs()
    write_traces()


PUBLIC = [(module, name) for module in make_api.MODULES for name in make_api.public_names(module)]


@pytest.mark.parametrize(("module", "name"), PUBLIC, ids=[name for _, name in PUBLIC])
def test_every_public_name_has_an_example_that_runs(
    module, name, sample_files, request, monkeypatch
):
    if module is datasets:
        monkeypatch.setenv("JUDGEBUDGET_DATA", str(request.getfixturevalue("data") / "upstream"))
    namespace = {n: getattr(m, n) for m, n in PUBLIC if m is module and m is not jb}
    namespace |= {"jb": jb, "np": np, "pd": pd}
    example = doctest.DocTestParser().get_doctest(
        getattr(module, name).__doc__, namespace, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    plt.close("all")
    assert attempted and not failed


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_a_pages_code_runs(page, sample_files, request, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
    if page.name == "README.md":
        monkeypatch.setenv("JUDGEBUDGET_DATA", str(request.getfixturevalue("data") / "upstream"))
    if page.name == "formats.md":
        shutil.copytree(ROOT / "tests" / "fixtures" / "runs", ".", dirs_exist_ok=True)

    def respond(body):
        passed = "is right" in body["messages"][-1]["content"]
        return completion(f"Verdict: {'PASS' if passed else 'FAIL'}", usage=(400, 100))

    namespace = {}
    with chat_server(respond) as (url, _):
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M):
            code = re.sub(r'https?://[^\s"]+', url, code)
            if language == "python":
                exec(code, namespace)
            elif language == "toml":
                Path(code.split()[1]).write_text(code)
            for command in re.findall("^judgebudget (.*)", code.replace("\\\n", ""), re.M):
                undecided = re.match("compare eval|gate old=", command)
                allowed = (0, 3, 4) if undecided else (0,)
                words = shlex.split(command, comments=True)
                words = [found for word in words for found in sorted(glob.glob(word)) or [word]]
                assert main(words) in allowed, command
    assert namespace["jb"] is jb
    for name in [name for name in namespace if name.startswith("test_")]:
        namespace[name]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_api_page_is_current():
    assert make_api.PAGE.read_text() == make_api.reference(), "Run make docs."


def test_the_api_page_has_every_public_name_and_what_results_hold():
    page = make_api.PAGE.read_text()
    names = [*jb.__all__, "GateResult", "GateResult.to_json", "JudgeAudit", "Campaign.run"]
    assert [name for name in names if f"# {name}\n" not in page] == []
