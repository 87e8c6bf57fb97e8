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


def page_of(page, texts, *flags, question="A question?"):
    """Show a page of these answers, each to a prompt of its own."""
    traces = {"prompt": range(len(texts)), "prompt_text": question, "text": texts}
    pd.DataFrame(traces).to_json("traces.jsonl", orient="records", lines=True)
    assert main(["label", "traces.jsonl", *flags]) == 0
    show(page)


def scores(page):
    return download(page).set_index("prompt")["score"].tolist()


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
    press(page, "s")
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
    assert "1 (worst) to 5 (best)" in page.inner_text("footer")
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
    assert ("Be fair." in source, criterion["scale"]) == (True, "1 (worst) to 5 (best)")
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


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.parametrize("name", ["d2t", "mtrag"])
def test_all_of_a_real_answer_can_be_read_clear_of_the_buttons(page, data, name, width):
    answers = pd.read_csv(data / "tidy" / name / "answers.csv.gz")
    longest = answers["text"].str.len().groupby(answers["prompt"]).min().nlargest(4).index
    answers[answers["prompt"].isin(longest)].to_csv("traces.csv", index=False)
    assert main(["label", "traces.csv", "-n", "8"]) == 0
    page.set_viewport_size({"width": width, "height": 800})
    show(page)
    for _ in range(8):
        text = page.locator("article.active > .text")
        for block, edge in (("start", "top + 2"), ("end", "bottom - 2")):
            assert text.evaluate(
                f"""text => {{
                    text.scrollIntoView({{block: "{block}"}});
                    const {{left, top, bottom}} = text.getBoundingClientRect();
                    return text.contains(document.elementFromPoint(left + 5, {edge}));
                }}"""
            )
        assert page.locator("footer").bounding_box()["height"] < 200
        assert page.evaluate("document.documentElement.scrollWidth") == width
        press(page, "p")


def test_a_note_after_a_score_is_on_the_answer_just_scored(page):
    page_of(page, ["one", "two", "three"])
    first = answer(page)
    press(page, "f", "n")
    assert answer(page) == first
    press(page, *"odd", "Enter")
    assert answer(page) != first
    press(page, "p")
    assert download(page)[["score", "reason"]].to_numpy().tolist() == [
        ["fail", "odd"],
        ["pass", ""],
    ]


def test_a_double_click_is_one_label(page):
    page_of(page, ["one", "two", "three"])
    page.get_by_role("button", name="Pass").dblclick()
    assert scores(page) == ["pass"]


def test_in_a_number_field_an_arrow_scrolls_and_a_comma_is_a_decimal_mark(page):
    page_of(page, ["line\n\n" * 200, "other\n\n" * 200], "--scale", "0", "100")
    press(page, "ArrowDown")
    assert page.locator("article.active").evaluate("card => card.scrollTop") > 0
    assert "0 of 2 done" in page.inner_text("#count")
    press(page, *"7,5", "Enter")
    assert scores(page) == ["7.5"]


MESSAGES = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "**Hello**"}]
CODE = "# Add one\ndef __f__(x):\n    return x * 2 * x"


@pytest.mark.parametrize(
    ("text", "selector", "shown"),
    [
        (json.dumps(MESSAGES), ".speaker, .turn strong", ["user", "assistant", "Hello"]),
        ("user: Hi\nagent: Hello", ".speaker", ["user", "agent"]),
        ('{"a":[1]}', "pre", ['{\n  "a": [\n    1\n  ]\n}']),
        ("# Plan\n- **one**\n\n|a|\n|-|\n|b|", "h1, li strong, td", ["Plan", "one", "b"]),
        (f"See:\n```python\n{CODE}\n```", "pre", [f"{CODE}\n"]),
        (CODE, "pre", [CODE]),
    ],
)
def test_dialogues_json_markdown_and_code_can_be_read(page, text, selector, shown):
    page_of(page, [text], question=text)
    for pane in ("article .prose", "#shared .prose"):
        assert page.locator(pane).locator(selector).all_text_contents() == shown


def test_a_long_question_starts_at_its_top(page):
    page_of(page, ["one", "two"], question="First line.\n\n" + "More.\n\n" * 200)
    press(page, "Shift+PageDown")
    assert page.locator("aside").evaluate("pane => pane.scrollTop") > 0
    press(page, "p")
    assert page.get_by_text("First line.").bounding_box()["y"] > 0


def test_the_order_of_one_week_tells_nothing_of_the_next():
    orders = []
    for week in "12":
        files = save(old=run("old", LUCK[0] < 0.8), new=run(f"new{week}", LUCK[1] < 0.8))
        gate(*files, "--next-page", "label.html")
        orders.append(["new" in first["text"] for first, _ in content()["screens"]])
    assert 7 < np.equal(*orders).sum() < 23


def test_an_answer_whose_partner_has_a_label_does_not_stand_out():
    old, new = run("old", LUCK[0] < 0.8), run("new", LUCK[1] < 0.8)
    files = save(old=pd.concat([old, old[:30].assign(judge="human")]), new=new)
    gate(*files, "--next-page", "label.html")
    assert {len(screen) for screen in content()["screens"]} == {1}
    assert any("old" in only["text"] for (only,) in content()["screens"])


def test_the_source_has_no_id_that_is_one_runs_own():
    history = jb.History("history")
    for name, luck in zip(("alpha", "beta"), LUCK):
        scored = run(name[0], luck < 0.8)
        history.record(scored.assign(prompt=f"{name}-" + scored["prompt"]), name)
    assert main(["trend", "history", "--next-page", "label.html"]) == 0
    assert not re.search("alpha|beta", Path("label.html").read_text())
    assert {len(screen) for screen in content()["screens"]} == {2}


def test_work_outlasts_a_reworded_rubric(page):
    Path("rubric.md").write_text("Be fair.")
    page_of(page, ["one", "two", "three"], "--rubric", "rubric.md")
    press(page, "p", "f")
    Path("rubric.md").write_text("Be strict.")
    page_of(page, ["one", "two", "three"], "--rubric", "rubric.md")
    assert ("Be strict." in page.inner_text("aside"), scores(page)) == (True, ["pass", "fail"])


def test_passes_beside_grades_on_a_keyboard_that_is_not_latin(page):
    page_of(page, ["one"], "--ask", "facts=pass", "tone=1-5")
    for key, code in (("\u0437", "KeyP"), ("\u0664", "Digit4")):
        page.dispatch_event("body", "keydown", {"key": key, "code": code})
    labels = download(page).set_index("criterion")
    assert labels["score"].to_dict() == {"facts": "pass", "tone": "4"}
    assert labels["score_scale"]["tone"] == "1 (worst) to 5 (best)"


@pytest.mark.parametrize("source", [["v1.jsonl", "labels.csv"], ["history"]])
def test_every_note_is_in_the_audit(page, source, capsys):
    save(v1=run("v1", np.arange(40) < 39))
    assert main(["label", "v1.jsonl", "-n", "12"]) == 0
    show(page)
    press(page, "p", "n", *"agreed", "Enter", "c", "n", *"unclear", "Enter", *"ppppp")
    download(page)
    history = jb.History("history")
    history.record("v1.jsonl", "v1")
    assert history.add_labels("labels.csv") == 6
    assert main(["audit", *source, "--report", "audit.html"]) == 0
    for output in (capsys.readouterr().out, Path("audit.html").read_text()):
        notes = output.partition("s notes")[2]
        assert "agreed" in notes and "unclear" in notes


def test_a_rubric_may_be_for_a_criterion_that_has_passed():
    def runs(version, luck):
        facts = run(version, luck < 0.6, criterion="facts")
        return pd.concat([facts, run(version, np.ones(80), criterion="tone")])

    Path("tone.md").write_text("Be kind.")
    files = save(old=runs("old", LUCK[0]), new=runs("new", LUCK[1]))
    flags = ["--margin", "facts=0", "tone=0.2", "--rubric", "tone=tone.md"]
    assert gate(*files, *flags, "--next-page", "label.html")["status"] == 4
    assert [criterion["name"] for criterion in content()["criteria"]] == ["facts"]


def test_with_nothing_to_label_no_page_is_said_to_be_written(capsys):
    same = run("v1", LUCK[0] < 0.8)
    gate(*save(old=same, new=same), "--next-page", "label.html")
    assert "Wrote" not in capsys.readouterr().out
    assert not Path("label.html").exists()


HOSTILE = (
    f"{NASTY}\n\n![x](x.png) [y](javascript:document.title='ran') <x.png> [z]\n\n[z]: z.png\n\n"
    "<style>@import 'x.css'</style><iframe src=x.png></iframe><svg onload=document.title='ran'>\n\n"
    '```"><img src=x.png>\ncode\n```'
)


@pytest.mark.parametrize(
    "text", [HOSTILE, f"user: {HOSTILE}", json.dumps([{"role": HOSTILE, "content": HOSTILE}])]
)
def test_nothing_in_a_hostile_answer_runs_or_makes_a_request_in_any_page(page, text):
    runs = {}
    for name, luck in zip(("old", "new"), LUCK):
        scored = run(name, luck < 0.5, reason=text, context=text + name, category=NASTY)[:30]
        scored = scored.assign(text=text, prompt_text=scored["prompt"] + text)
        runs[name] = pd.concat([scored, scored[:10].assign(judge="human", score=1)])
        jb.History("history").record(runs[name], name + NASTY, commit=NASTY)
    files = save(**runs)
    commands = {
        "gate": [*files, *PAIR, "--next-page", "label.html"],
        "audit": files,
        "leaderboard": files,
        "trend": ["history"],
    }
    for command, words in commands.items():
        assert main([command, *words, "--report", f"{command}.html"]) in (0, 3, 4)
    for name in (*commands, "label"):
        show(page, f"{name}.html")
        active = "a, iframe, svg, body style, img:not([src^='data:']), [onerror], [onload]"
        assert (page.locator(active).count(), page.title() == "ran") == (0, False)
