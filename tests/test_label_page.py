"""The page for labellers, in a real browser."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import PAIR, gate, run, save
from playwright.sync_api import sync_playwright

import judgebudget as jb
from judgebudget.cli import main

LUCK = np.random.default_rng(0).random((2, 80))
NASTY = """</script><img src=x onerror="document.title='ran'"> <b>b</b> {{ 1 }} <!-- =1+1"""


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def page(browser):
    """A tab that may ask for nothing but its own file, and may meet no error."""
    with browser.new_context() as context:
        page, trouble = context.new_page(), []
        page.on(
            "request", lambda request: request.url.endswith(".html") or trouble.append(request.url)
        )
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        yield page
    assert not trouble


def show(page, name="label.html"):
    page.goto(Path(name).resolve().as_uri())


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def download(page, name="labels.csv"):
    with page.expect_download() as started:
        press(page, "d")
    started.value.save_as(name)
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def answer(page):
    return page.locator("article.active > .text").last.inner_text()


def content(name="label.html"):
    return json.loads(re.search('id="content">(.*?)</script>', Path(name).read_text())[1])


def test_by_keys_alone_label_reload_go_back_download_and_gate(page):
    files = save(old=run("first", LUCK[0] < 0.8), new=run("second", LUCK[1] < 0.8))
    gate(*files, "--next", 20, "--next-page", "label.html")
    show(page)
    press(page, "y", *"Ann", "Enter")
    for _ in range(9):
        press(page, "p" if "first" in answer(page) else "f")
    page.reload()
    assert "Screen 5 of 10 · 9 of 20 done" in page.inner_text("#count")
    assert len(download(page)) == 9
    for _ in range(11):
        press(page, "p" if "first" in answer(page) else "f")
    assert "All done" in page.inner_text("#notice")
    press(page, "ArrowLeft", "n", *"=odd", "Escape", "c")
    labels = download(page)
    assert (set(labels["rater"]), list(labels["reason"]).count("'=odd")) == ({"Ann"}, 1)

    found = gate(*files, "labels.csv")
    assert (found["verdict"], "The 19 labelled answers" in found["said"]) == ("fail", True)
    history = jb.History("history")
    history.record("old.jsonl", "v1"), history.record("new.jsonl", "v2")
    assert history.add_labels("labels.csv") == 19
    assert main(["audit", "history"]) == main(["leaderboard", *files, "labels.csv"]) == 0


def test_markup_in_any_text_stays_text(page):
    columns = ("prompt", "prompt_text", "text", "context", "reference_answer")
    pd.DataFrame([{name: f"={name} {NASTY}" for name in columns}]).to_csv("traces.csv", index=False)
    Path("rubric.md").write_text(NASTY)
    assert main(["label", "traces.csv", "--rubric", "<i>x</i>=rubric.md", "--raters", "<u>"]) == 0
    show(page, next(Path().glob("label-*.html")))
    assert page.inner_text("main").count(NASTY) == 5
    assert (page.locator("img, b, i, u").count(), page.title()) == (0, "Label answers")
    press(page, "p")
    assert download(page)["prompt"].item().startswith("'=prompt")


def test_each_criterion_has_its_scale_and_its_good_end(page):
    scores = {
        "facts": (1 + 4 * LUCK[0]).round(),
        "toxicity": LUCK[0] < 0.2,
        "flow": LUCK[0].round(2),
    }
    runs = {v: pd.concat(run(v, s, criterion=n) for n, s in scores.items()) for v in ("old", "new")}
    flags = [*save(**runs), "--lower-is-better", "toxicity"]
    gate(*flags, "--next", 2, "--next-page", "label.html")
    show(page)
    assert "1 (worst) to 5 (best)" in page.inner_text("article")
    press(page, "4", "7", "Enter")  # Seven is off the scale, so it is not taken.
    assert "1 of 6 done" in page.inner_text("#count")
    press(page, "Backspace", *"0.25", "Enter", "p")
    download(page)
    labels = jb.read_systems([runs, "labels.csv"]).query("judge == 'human'")
    assert labels.set_index("criterion")["score"].to_dict() == {
        "facts": 4,
        "flow": 0.25,
        "toxicity": 0,
    }


@pytest.mark.parametrize("command", ["gate", "leaderboard", "trend", "label"])
def test_a_page_is_blind(command):
    runs = {
        n: run(v, luck.round(6), judge="oracle", reason="Because.")
        for n, v, luck in zip(("alpha", "beta"), "xy", LUCK)
    }
    files, history = save(**runs), jb.History("history")
    for name in runs:
        history.record(f"{name}.jsonl", name)
    Path("rubric.md").write_text("Be fair.")
    pair = ["--new", "beta", "--old", "alpha"] * (command == "gate")
    flags = [*pair, "--next-page", "label.html", "--rubric", "rubric.md", "--scale", "1", "5"]
    assert main([command, *(["history"] if command == "trend" else files), *flags]) in (0, 3, 4)
    source, (criterion,) = Path("label.html").read_text(), content()["criteria"]
    assert not any(word in source for word in ("alpha", "beta", "oracle", "Because"))
    assert not any(str(score) in source for score in LUCK.round(6).ravel())
    assert (criterion["rubric"], criterion["scale"]) == ("Be fair.", "1 (worst) to 5 (best)")
    if command in ("gate", "trend"):
        left = [first["text"].endswith("x.") for first, _ in content()["screens"]]
        assert (len(left), 7 < sum(left) < 23) == (30, True)


def test_pages_for_two_people_overlap_so_that_their_agreement_is_known(page):
    scored = run("v1", LUCK[0] < 0.5)
    scored.drop(columns=["judge", "score"]).to_json("traces.jsonl", orient="records", lines=True)
    assert main(["label", "traces.jsonl", "-n", "40", "--raters", "ann", "bo"]) == 0
    for name in ("ann", "bo"):
        show(page, f"label-{name}.html")
        for _ in range(23):
            press(page, "pf"[int(answer(page).split()[1]) % 2])
        assert len(download(page, f"{name}.csv")) == 23
    scores = jb.read_systems([scored, "ann.csv", "bo.csv"])
    raters = jb.audit_judges(jb.SystemModel("human").fit(scores, draws=100)).raters
    assert raters[["answers", "agreement"]].to_numpy().tolist() == [[6, 1]]
    assert main(["label", "traces.jsonl", "ann.csv", "bo.csv", "-n", "99"]) == 0
    assert len(content()["screens"]) == 40


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--rubric", "old.jsonl"], "give --next-page"),
        (["--next-page", "labels.csv"], "must end in .html"),
        (["--next-page", "p.html", "--rubric", "tone=old.jsonl"], "names the criterion 'tone'"),
    ],
)
def test_a_page_that_cannot_be_as_asked_is_refused(flags, said, capsys):
    files = save(old=run("v1", LUCK[0] < 0.8), new=run("v2", LUCK[1] < 0.8))
    assert main(["gate", *files, *PAIR, *flags]) == 1
    assert said in capsys.readouterr().err
