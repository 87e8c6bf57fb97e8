"""Answers to label, with their texts and without the judges' scores: a sheet, or Label Studio's."""

import json
from collections.abc import Mapping
from xml.etree import ElementTree

import pandas as pd
import xarray as xr

from judgebudget.summaries.agreement import Classes
from judgebudget.summaries.system_fit import SystemFit


def sheet(chosen: pd.DataFrame, fits: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """Give the rows of `next_labels` their texts and an empty score, once for each criterion."""
    parts = []
    for name, posterior in fits.items():
        fit = SystemFit.required(posterior, "A sheet")
        own = chosen[
            chosen["prompt"].isin(fit.grid.prompts) & chosen["system"].isin(fit.grid.systems)
        ]
        named = {"criterion": name} if name else {}
        parts.append(own.assign(**named, **fit.texts(fit.grid.slots_of(own)), score=""))
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def label_studio_tasks(rows: pd.DataFrame) -> str:
    """Write a sheet as the JSON that Label Studio imports."""
    rows = rows.drop(columns="score")
    shown = rows.get("prompt_text", rows["prompt"])
    rows = rows.assign(
        prompt_text=shown.mask(shown == "", rows["prompt"]), text=rows.get("text", "")
    )
    rows["question"] = (
        rows["criterion"].map("Is it good on {}?".format) if "criterion" in rows else "Is it good?"
    )
    return json.dumps([{"data": row} for row in rows.to_dict("records")], indent=1) + "\n"


def label_studio_config(posterior: xr.DataTree) -> str:
    """Write the labelling configuration, which hides the system, for this fit's kind of label."""
    model = SystemFit.required(posterior, "A sheet").data.model
    view = ElementTree.Element("View")
    for title, name in (("Prompt", "prompt_text"), ("Answer", "text")):
        ElementTree.SubElement(view, "Header", value=title)
        ElementTree.SubElement(view, "Text", name=name, value=f"${name}")
    ElementTree.SubElement(view, "Header", value="$question")
    control = {"name": "score", "toName": "text", "required": "true"}
    ends = model.given_scale or model.ends
    if Classes.of(model.labels.value, ends).passes:
        choices = ElementTree.SubElement(view, "Choices", control, choice="single")
        for word in ("pass", "fail"):
            ElementTree.SubElement(choices, "Choice", value=word)
    else:
        limits = {"min": f"{ends[0]:g}", "max": f"{ends[1]:g}"} if ends else {}
        ElementTree.SubElement(view, "Number", control | limits, step="any")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
