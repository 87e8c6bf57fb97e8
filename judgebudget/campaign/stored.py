"""A campaign's settings as JSON values, and back."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from judgebudget.campaign import money
from judgebudget.campaign.ledger import Ledger
from judgebudget.campaign.policies import POLICIES
from judgebudget.campaign.setup import Setup
from judgebudget.data.checks import generator, prices
from judgebudget.errors import JudgeBudgetError
from judgebudget.models import indexing, restore
from judgebudget.models.base import Model
from judgebudget.registry import JOBS

NAMES = ("model", "policy", "items", "earlier", "judges")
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


def _setup_class(model: Any, policy: Any) -> type[Setup]:
    """Return the job's setup for this policy, or say which pairs there are."""
    setups = JOBS[model.job].part("planning").SETUPS if isinstance(model, Model) else {}
    if type(policy) not in setups:
        plans = [job.part("planning") for job in JOBS.values()]
        pairs = (f"{k.__name__} needs a {p.MODEL.__name__}" for p in plans for k in p.SETUPS)
        raise JudgeBudgetError(f"The model and the policy do not go together: {'; '.join(pairs)}.")
    return setups[type(policy)]


def describe(
    items: Any, model: Any, policy: Any, costs: Mapping[str, float], data: Any, random_seed: Any
) -> dict[str, Any]:
    """Check the arguments of `Campaign.create`, and return them as the ledger stores them."""
    _setup_class(model, policy)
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
        "policy": vars(policy) | {"class": type(policy).__name__},
        "items": _columns(table),
        "earlier": earlier,
        "judges": indexing.judge_ids(seen, units, model.reference).tolist(),
        "costs": units,
        "random_seed": int(generator(random_seed).integers(2**63)),
    }


def rebuild(settings: Mapping[str, Any], model: Any = None, policy: Any = None) -> Setup:
    """Return the setup that stored settings describe, with the user's own objects if given."""
    arguments = dict(settings["policy"])
    model = model or restore(settings["model"])
    policy = policy or POLICIES[arguments.pop("class")](**arguments)
    if (wanted := settings["model"].get("subclass")) not in (None, type(model).__name__):
        raise JudgeBudgetError(f"Define or import the model {wanted} before opening its campaign.")
    earlier = settings["earlier"] and model.tidy(pd.DataFrame(settings["earlier"]))
    items, judges = pd.DataFrame(settings["items"]), pd.Index(settings["judges"])
    return _setup_class(model, policy)(model, policy, items, judges, earlier)


def refuse_changes(what: str, stored: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to go on if settings differ from those in the ledger, naming each difference."""
    stored, now = json.loads(json.dumps([stored, now], default=str))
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
    # A ledger lacks the settings that a model gained after it was written.
    refuse_changes("the model", restore(ledger.get("model")).settings(), settings["model"])
    for name in ("policy", "items"):
        refuse_changes(f"the {name}", ledger.get(name), settings[name])
    refuse_changes("the earlier data", ledger.get("earlier") or {}, settings["earlier"] or {})
    refuse_changes("the panel", {"judges": ledger.get("judges")}, {"judges": settings["judges"]})
