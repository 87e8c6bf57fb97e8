"""What people are asked about the chosen answers, as a sheet or as tasks for Label Studio."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from judgebudget.decisions.system_fit import SystemFit
from judgebudget.errors import listing, warn
from judgebudget.io import answers, instruments
from judgebudget.io.export import within_a_cell
from judgebudget.masking import masked
from judgebudget.models.scales import Grades
from judgebudget.models.systems.data import SystemData

TEXTS = {
    "prompt_text": "Prompt",
    "context": "Context",
    "reference_answer": "Reference answer",
    "text": "Answer",
}


class Criterion(NamedTuple):
    """One thing that people are asked about each answer. Its `name` may be empty."""

    name: str
    ends: tuple[float, float] | None
    passes: bool
    lower_is_better: bool

    @classmethod
    def of(cls, data: SystemData) -> "Criterion":
        """Ask on the scale of the labels so far, or else on the judges'."""
        model = data.model
        ends = model.given_scale or model.ends
        # Errors are counted from 0 up, with no top.
        if ends and not model.given_scale and data.lower_is_better and ends[0] == 0 < ends[1] - 1:
            ends = None
        passes = Grades.of(model.labels.value, ends).passes
        return cls(data.criterion, ends, passes, data.lower_is_better)

    @property
    def scale(self) -> str:
        """The scale, with its good end."""
        return instruments.asked(self.ends, self.lower_is_better)

    @property
    def question(self) -> str:
        """The question, in words that cannot be read the wrong way round."""
        on = f" on {self.name}" if self.name else ""
        if not self.passes:
            return f"Score the answer{on}: {self.scale}."
        absent = f", with no {self.name}" if self.name and self.lower_is_better else ""
        return f"Does the answer pass{on}? A pass means that it is good{absent}."


class LabellingTask(NamedTuple):
    """The chosen answers with their texts, in their order, and what is asked about each."""

    rows: pd.DataFrame
    criteria: Sequence[Criterion]


def with_texts(chosen: pd.DataFrame, fit: SystemFit) -> pd.DataFrame:
    """Give the chosen answers their texts and, if there are any, the code of their content."""
    rows = chosen.assign(**fit.texts(fit.grid.tries_of(chosen)))
    if "text" not in rows:
        return rows
    has_text = fit.texts(np.arange(len(fit.grid.system)))["text"] != ""
    readable = rows["system"].isin(fit.grid.systems[fit.grid.by_cell(has_text).any(axis=1)])
    if fit.data.aliases and not readable.all():  # A history kept only their codes.
        warn(
            f"{listing(rows['system'][~readable].unique())} has no texts to show, and is left out."
        )
        rows = rows[readable]
    return rows.assign(**{answers.CODE: answers.codes(rows)})


def sheet(rows: pd.DataFrame, criteria: Sequence[Criterion]) -> pd.DataFrame:
    """Return a row with an empty score for each answer and criterion, fit for a spreadsheet."""
    rows = rows.assign(**{n: rows[n].map(within_a_cell) for n in TEXTS if n in rows})
    parts = [
        rows.assign(criterion=criterion.name, score="", **{instruments.ASKED: criterion.scale})
        for criterion in criteria
    ]
    table = pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
    order = ["system", "prompt", "trial", "judge", "chance"]
    if any(table["criterion"]):
        order.append("criterion")
    order += ["prompt_text", "text", "score", instruments.ASKED, "context", "reference_answer"]
    return table.filter([*order, answers.CODE])


def _controls(criteria: Sequence[Criterion]) -> Mapping[str, Criterion]:
    """Return the criteria by the ending of their fields' names, which one alone does not need."""
    if len(criteria) == 1:
        return {"": criteria[0]}
    return {f"_{n}": criterion for n, criterion in enumerate(criteria, 1)}


def label_studio_tasks(rows: pd.DataFrame, criteria: Sequence[Criterion]) -> str:
    """Write the JSON that Label Studio imports, with a task for each answer."""
    shown = rows.get("prompt_text", rows["prompt"])
    rows = rows.assign(
        prompt_text=shown.mask(shown == "", rows["prompt"]), text=rows.get("text", "")
    )
    for ending, criterion in _controls(criteria).items():
        fields = {
            "criterion": criterion.name,
            "question": criterion.question,
            instruments.ASKED: criterion.scale,
        }
        rows = rows.assign(**{name + ending: text for name, text in fields.items() if text})
    # Label Studio's list of tasks shows every field of `data`.
    tasks = [
        {"meta": {"system": row.pop("system")}, "data": row} for row in rows.to_dict("records")
    ]
    return masked(json.dumps(tasks, indent=1, ensure_ascii=False)) + "\n"


def label_studio_config(rows: pd.DataFrame, criteria: Sequence[Criterion]) -> str:
    """Write the labelling configuration, which hides the system, with a control a criterion."""
    view = ElementTree.Element("View")
    for name, title in TEXTS.items():
        if name in rows or name in ("prompt_text", "text"):
            ElementTree.SubElement(view, "Header", value=title)
            ElementTree.SubElement(view, "Text", name=name, value=f"${name}")
    for ending, criterion in _controls(criteria).items():
        ElementTree.SubElement(view, "Header", value=f"$question{ending}")
        control = {"name": f"score{ending}", "toName": "text", "required": "true"}
        if criterion.passes:
            choices = ElementTree.SubElement(view, "Choices", control, choice="single")
            for word in ("pass", "fail"):
                ElementTree.SubElement(choices, "Choice", value=word)
        else:
            limits = dict(zip(("min", "max"), map("{:g}".format, criterion.ends or ())))
            ElementTree.SubElement(view, "Number", control | limits, step="any")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
