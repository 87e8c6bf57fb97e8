"""Rebuild a model from its stored settings, also from those that earlier releases wrote."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from judgebudget.models import priors as prior_tools
from judgebudget.models.base import Model

_OF_ORDINAL = {"level_logit", "discrimination", "concentration"}
_OF_NORMAL = {
    *("score_center", "score_spread", "judge_offset", "judge_slope", "disagreement"),
    *("noise_level", "judge_noise", "item_noise_spread", "cell_noise_spread"),
}


def restore(settings: Mapping[str, Any]) -> Any:
    """Rebuild a model from its `settings`. A subclass that is not defined here gives its parent."""
    if "version" not in settings:
        settings = _from_version_1(settings)
    classes = Model.__subclasses__()
    for parent in classes:
        classes += parent.__subclasses__()
    names = (settings["class"], settings.get("subclass"))
    model_class: Any = [known for known in classes if known.__name__ in names][-1]
    arguments = {f.name: settings[f.name] for f in fields(model_class) if f.name in settings}
    return model_class(**arguments | {"priors": prior_tools.from_json(settings["priors"])})


def _from_version_1(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Name the likelihood that the priors' names chose, and drop a prior that had no term."""
    names = {*settings["priors"]}
    priors = {name: prior for name, prior in settings["priors"].items() if name != "curvature"}
    likelihood = settings.get("likelihood", "auto")
    if likelihood == "auto" and settings["class"] == "SystemModel" and names:
        is_probit = all(name.endswith(("_probit", "_ratio")) for name in names)
        likelihood = "bernoulli" if is_probit else "normal"
    if likelihood == "auto" and settings["class"] == "ScoreModel":
        if names & _OF_ORDINAL:
            likelihood = "ordinal"
        elif names & _OF_NORMAL:
            likelihood = "normal"
    return {**settings, "priors": priors, "likelihood": likelihood}
