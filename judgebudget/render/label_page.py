"""One HTML file on which people label answers, with no server and no network.

It is blind: it holds the answers' texts and codes, and no system's name, run's id or judge's score.
"""

import base64
import hashlib
import json
import math
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader

from judgebudget.acquisition.sheets import TEXTS, Criterion, LabellingTask
from judgebudget.io.answers import BARE_CODE, CODE
from judgebudget.io.formats.record import digest
from judgebudget.io.matching import bare_codes
from judgebudget.io.table import filled
from judgebudget.masking import masked
from judgebudget.render.texts import as_html

# A scale of whole grades up to here gets a button for each.
_HIGHEST_GRADE = 10
# Everybody labels this share of the answers, and at least so many, to show how well they agree.
_OVERLAP, _FEWEST_SHARED = 0.15, 6

type Screen = list[dict[str, Any]]


def order_of(rows: pd.DataFrame, seed: int) -> np.random.Generator:
    """Return the generator that orders a page. Other answers get another order from one seed."""
    return np.random.default_rng(int(digest(seed, sorted(rows[CODE])), 16))


def screens(rows: pd.DataFrame, rng: np.random.Generator) -> list[Screen]:
    """Put two answers to one prompt on one screen, in random order.

    Among pairs, an answer without a partner would be known for the new one. So if there is such an
    answer, each has a screen to itself.
    """
    shown = rows.filter(["prompt", "chance", CODE, *TEXTS]).drop_duplicates(CODE)
    shown[BARE_CODE] = bare_codes(shown)
    shown = shown.iloc[rng.permutation(len(shown))].fillna("")
    wording = filled(shown, "prompt_text")
    shown["prompt_text"] = wording.mask(wording == "", shown["prompt"])
    if _have_ids_of_their_own(rows):
        shown["prompt"] = shown["prompt"].mask(wording != "", "q" + wording.map(digest))
    pairs = shown.groupby(["prompt", shown.groupby("prompt").cumcount() // 2], sort=False)
    if pairs.size().min() == 1:
        return [[_shown(answer)] for answer in shown.to_dict("records")]
    return [[_shown(answer) for answer in pair.to_dict("records")] for _, pair in pairs]


def _have_ids_of_their_own(rows: pd.DataFrame) -> bool:
    """Tell whether several runs share no prompt's id, so that an id could give its run away."""
    return rows["system"].nunique() > 1 and rows.groupby("prompt")["system"].nunique().max() == 1


def _shown(answer: dict[Any, Any]) -> dict[str, Any]:
    return answer | {"html": {name: as_html(answer[name]) for name in TEXTS if name in answer}}


def shared_out(
    all_screens: list[Screen], n_people: int, rng: np.random.Generator
) -> list[list[Screen]]:
    """Give each screen to one person, and a few to all."""
    answers = np.cumsum([len(screen) for screen in all_screens])
    n_shared = max(_FEWEST_SHARED, math.ceil(_OVERLAP * answers[-1]))
    common = int(np.searchsorted(answers, n_shared)) + 1
    shares = [all_screens[:common] + all_screens[common + n :: n_people] for n in range(n_people)]
    return [[share[at] for at in rng.permutation(len(share))] for share in shares]


def _options(criterion: Criterion) -> list[dict[str, str]]:
    """Return the buttons, each with its keys. A scale with none takes a typed number."""
    if criterion.passes:
        return [
            {"value": "pass", "words": "Pass: it is good", "keys": "p"},
            {"value": "fail", "words": "Fail: it is not", "keys": "f"},
        ]
    low, high = criterion.ends or (0.5, 0.5)
    if not (low % 1 == high % 1 == 0 and 0 <= low < high - 1 < _HIGHEST_GRADE):
        return []
    ends = dict(
        zip((low, high), ("best", "worst") if criterion.lower_is_better else ("worst", "best"))
    )
    return [
        {
            "value": str(grade),
            "words": ends.get(grade, ""),
            "keys": "t" if grade == 10 else str(grade),
        }
        for grade in range(int(low), int(high) + 1)
    ]


def page(
    task: LabellingTask, shown: list[Screen], rubrics: Mapping[str, str], rater: str = ""
) -> str:
    """Write the page for these screens. `rubrics` are by criterion."""
    criteria = [
        {
            "name": criterion.name,
            "question": criterion.question,
            "scale": criterion.scale,
            "ends": criterion.ends,
            "options": _options(criterion),
        }
        for criterion in task.criteria
    ]
    names_by_rubric: dict[str, list[str]] = {}
    for name, rubric in rubrics.items():
        if rubric:
            names_by_rubric.setdefault(rubric, []).append(name)
    codes = [answer[CODE] for screen in shown for answer in screen]
    content = {
        # The browser keeps the work under this id, which a rubric's wording does not change.
        "id": digest(criteria, codes, rater),
        "criteria": criteria,
        "rubrics": [
            {"names": names, "html": as_html(rubric)} for rubric, names in names_by_rubric.items()
        ],
        "screens": shown,
        "rater": rater,
    }
    script = (files(__package__) / "label_page.js").read_text(encoding="utf-8")
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    return environment.get_template("label_page.html.jinja").render(
        content=json.loads(masked(json.dumps(content, ensure_ascii=False))),
        script=script,
        checksum=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
