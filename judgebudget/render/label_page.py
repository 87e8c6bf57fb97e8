"""One HTML file on which people label answers, with no server and no network.

It is blind: it holds the answers' texts and codes, and no system's name or judge's score.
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
from jinja2 import Environment

from judgebudget.acquisition.sheets import TEXTS, Criterion, LabellingTask
from judgebudget.io.answers import BARE_CODE, CODE
from judgebudget.io.formats.record import digest
from judgebudget.io.matching import bare_codes
from judgebudget.masking import masked

# A scale of whole grades up to here gets a button for each.
_HIGHEST_GRADE = 10
# Everybody labels this share of the answers, and at least so many, to show how well they agree.
_OVERLAP, _FEWEST_SHARED = 0.15, 6

type Screen = list[dict[str, Any]]


def screens(rows: pd.DataFrame, rng: np.random.Generator) -> list[Screen]:
    """Put two answers to one prompt on one screen, in random order."""
    shown = rows.filter(["prompt", "chance", CODE, *TEXTS]).drop_duplicates(CODE)
    shown[BARE_CODE] = bare_codes(shown)
    shown = shown.iloc[rng.permutation(len(shown))].fillna("")
    pairs = shown.groupby(["prompt", shown.groupby("prompt").cumcount() // 2], sort=False)
    return [pair.to_dict("records") for _, pair in pairs]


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
            "rubric": rubrics.get(criterion.name, ""),
        }
        for criterion in task.criteria
    ]
    content = {"criteria": criteria, "screens": shown, "rater": rater}
    content = json.loads(masked(json.dumps(content, ensure_ascii=False)))
    folder = files("judgebudget.render")
    script = (folder / "label_page.js").read_text(encoding="utf-8")
    template = (folder / "label_page.html.jinja").read_text(encoding="utf-8")
    return (
        Environment(autoescape=True)
        .from_string(template)
        .render(
            content=content | {"id": digest(content)},
            script=script,
            checksum=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
