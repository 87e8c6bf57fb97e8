"""A campaign's settings as JSON values, and back."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from judgebudget.campaign import money
from judgebudget.campaign.min_error import MinError
from judgebudget.campaign.setup import Setup
from judgebudget.campaign.top_k import TopK
from judgebudget.data.checks import generator, prices
from judgebudget.errors import JudgeBudgetError
from judgebudget.models import BradleyTerry, ScoreModel, restore, roster

NAMES = ("model", "policy", "items", "earlier", "judges")
_POLICIES: dict[str, Any] = {"TopK": TopK, "MinError": MinError}
_EARLIER = ("item", "first", "second", "judge", "score", "p_first", "weight", "prompt", "order_known")


def _columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def checked_costs(costs: Mapping[str, float]) -> dict[str, int]:
    """Return each judge's price in the ledger's units."""
    prices(costs, [])
    if not len(costs):
        raise JudgeBudgetError("costs must name at least one judge.")
    return {str(judge): money.checked(price, f"The price of judge {judge!r}") for judge, price in costs.items()}


def describe(items: Any, model: Any, policy: Any, costs: Mapping[str, float], data: Any, random_seed: Any) -> dict[str, Any]:
    """Check the arguments of `Campaign.create`, and return them as the ledger stores them."""
    if not isinstance(model, ScoreModel | BradleyTerry) or not isinstance(policy, MinError | TopK):
        raise JudgeBudgetError("A campaign needs a ScoreModel with MinError, or a BradleyTerry with TopK.")
    if (table := roster.items_table(items)) is None:
        raise JudgeBudgetError("A campaign needs items.")
    units, seen, earlier = checked_costs(costs), set(), None
    if data is not None:
        tidy = model.tidy(data)
        roster.item_ids(table, *(tidy[name] for name in ("item", "first", "second") if name in tidy))
        seen, earlier = roster.used(tidy["judge"]), _columns(tidy.filter(_EARLIER))
    return {
        "model": model.settings(),
        "policy": asdict(policy) | {"class": type(policy).__name__},
        "items": _columns(table),
        "earlier": earlier,
        "judges": roster.judge_ids(seen, units, model.reference).tolist(),
        "costs": units,
        "random_seed": int(generator(random_seed).integers(2**63)),
    }


def rebuild(settings: Mapping[str, Any]) -> tuple[Setup, Any]:
    """Return the setup and the policy that stored settings describe."""
    model, arguments = restore(settings["model"]), dict(settings["policy"])
    policy = _POLICIES[arguments.pop("class")](**arguments)
    earlier = settings["earlier"] and model.tidy(pd.DataFrame(settings["earlier"]))
    return Setup(model, pd.DataFrame(settings["items"]), pd.Index(settings["judges"]), earlier), policy
