"""A campaign's settings as JSON values, and back."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from judgebudget.campaign import money
from judgebudget.campaign.ledger import Ledger
from judgebudget.campaign.min_error import MinError
from judgebudget.campaign.setup import Setup
from judgebudget.campaign.top_k import TopK
from judgebudget.data.checks import generator, prices
from judgebudget.errors import JudgeBudgetError
from judgebudget.models import BradleyTerry, ScoreModel, indexing, restore

NAMES = ("model", "policy", "items", "earlier", "judges")
_POLICIES: dict[str, Any] = {"TopK": TopK, "MinError": MinError}
_EARLIER = (
    "item",
    "first",
    "second",
    "judge",
    "score",
    "p_first",
    "weight",
    "prompt",
    "order_known",
)


def _columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def _checked_costs(costs: Mapping[str, float]) -> dict[str, int]:
    """Return each judge's price in the ledger's units."""
    prices(costs, [])
    if not len(costs):
        raise JudgeBudgetError("costs must name at least one judge.")
    return {
        str(judge): money.checked(price, f"The price of judge {judge!r}")
        for judge, price in costs.items()
    }


def describe(
    items: Any, model: Any, policy: Any, costs: Mapping[str, float], data: Any, random_seed: Any
) -> dict[str, Any]:
    """Check the arguments of `Campaign.create`, and return them as the ledger stores them."""
    if not isinstance(model, ScoreModel | BradleyTerry) or not isinstance(policy, MinError | TopK):
        raise JudgeBudgetError(
            "A campaign needs a ScoreModel with MinError, or a BradleyTerry with TopK."
        )
    if (table := indexing.items_table(items)) is None:
        raise JudgeBudgetError("A campaign needs items.")
    units, seen, earlier = _checked_costs(costs), set(), None
    if data is not None:
        tidy = model.tidy(data)
        indexing.item_ids(
            table, *(tidy[name] for name in ("item", "first", "second") if name in tidy)
        )
        seen, earlier = indexing.used(tidy["judge"]), _columns(tidy.filter(_EARLIER))
    return {
        "model": model.settings(),
        "policy": asdict(policy) | {"class": type(policy).__name__},
        "items": _columns(table),
        "earlier": earlier,
        "judges": indexing.judge_ids(seen, units, model.reference).tolist(),
        "costs": units,
        "random_seed": int(generator(random_seed).integers(2**63)),
    }


def rebuild(settings: Mapping[str, Any]) -> tuple[Setup, Any]:
    """Return the setup and the policy that stored settings describe."""
    model, arguments = restore(settings["model"]), dict(settings["policy"])
    policy = _POLICIES[arguments.pop("class")](**arguments)
    earlier = settings["earlier"] and model.tidy(pd.DataFrame(settings["earlier"]))
    return Setup(
        model, pd.DataFrame(settings["items"]), pd.Index(settings["judges"]), earlier
    ), policy


def refuse_changes(what: str, stored: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to go on if settings differ from those in the ledger, naming each difference."""
    now = json.loads(json.dumps(now, default=str))
    changes = [
        f"{name} (was {repr(stored.get(name))[:60]}, is {repr(now.get(name))[:60]})"
        for name in sorted({*stored, *now})
        if stored.get(name) != now.get(name)
    ]
    if changes:
        raise JudgeBudgetError(
            f"Cannot resume, because {what} changed: {'; '.join(changes)}. Undo the change, or "
            "start a new ledger; data= can seed it with the answers that still apply."
        )


def refuse_other_campaign(ledger: Ledger, settings: Mapping[str, Any]) -> None:
    """Refuse settings that describe another campaign than the ledger's."""
    for name in ("model", "policy", "items"):
        refuse_changes(f"the {name}", ledger.get(name), settings[name])
    refuse_changes("the earlier data", ledger.get("earlier") or {}, settings["earlier"] or {})
    refuse_changes("the panel", {"judges": ledger.get("judges")}, {"judges": settings["judges"]})
