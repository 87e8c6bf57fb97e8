"""A campaign's settings as JSON values, and back."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from judgebudget.campaign.commitments import also_shown, changes
from judgebudget.campaign.ledger import Ledger
from judgebudget.campaign.planning import money
from judgebudget.campaign.planning.planner import Planner
from judgebudget.campaign.planning.policies import POLICIES
from judgebudget.campaign.planning.table import planner_class
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.answers import PEOPLE
from judgebudget.io.checks import as_float, generator, whole
from judgebudget.io.columns import Schema
from judgebudget.io.export import json_records, with_nulls
from judgebudget.io.files import open_table
from judgebudget.io.systems import tidy_answers
from judgebudget.models import indexing, restore
from judgebudget.models.base import HUMAN_IF_ANY


class Limits(NamedTuple):
    """The budget and each judge's price, in the ledger's units, and any limit on calls."""

    budget: int
    prices: dict[str, int]
    max_calls: int | None


def checked_limits(budget: float, costs: Mapping[str, float], max_calls: int | None) -> Limits:
    """Check what a campaign may spend."""
    most = None if max_calls is None else whole(max_calls, "max_calls")
    return Limits(checked_budget(budget, most), checked_costs(costs, most), most)


def checked_budget(budget: float, max_calls: int | None) -> int:
    """Return a budget in the ledger's units. Under a limit on calls it may be nothing."""
    return 0 if max_calls and as_float(budget) == 0 else money.checked(budget, "The budget")


def checked_costs(costs: Mapping[str, float], max_calls: int | None) -> dict[str, int]:
    """Return each judge's price in the ledger's units."""
    if not hasattr(costs, "items") or not len(costs):
        raise JudgeBudgetError(
            "costs must map at least one judge to a price, such as {'mini': 0.001}."
        )
    prices = {}
    for judge, price in costs.items():
        if as_float(price) != 0:
            prices[str(judge)] = money.checked(price, f"The price of judge {judge!r}")
        elif max_calls is not None:
            prices[str(judge)] = 0
        else:
            raise JudgeBudgetError(
                f"Judge {judge!r} costs nothing, so no budget would stop it: give max_calls=."
            )
    return prices


def shown_table(items: Any, answers: Any) -> tuple[str, pd.DataFrame]:
    """Read what judges are to be shown, and say whether it is "items" or "answers"."""
    if (items is None) == (answers is None):
        raise JudgeBudgetError(
            "A campaign needs items, or else systems' answers; give one of them."
        )
    if answers is None:
        return "items", indexing.items_table(items)
    return "answers", tidy_answers(open_table(answers, Schema("system answers")))


def policy_settings(policy: Any) -> dict[str, Any]:
    """Return a policy as the ledger stores it."""
    return vars(policy) | {"class": type(policy).__name__}


def describe(shown: str, table: pd.DataFrame, model: Any, policy: Any, data: Any) -> dict[str, Any]:
    """Check what defines a campaign, and return it as the ledger stores it."""
    kind = planner_class(model, policy, shown)
    if len(model.references) > 1 and not model.several_references:
        raise JudgeBudgetError("Such a campaign takes one reference. Give its raters one name.")
    earlier = None
    if data is not None:
        tidy = model.tidy(data)
        if model.criteria(tidy):
            raise JudgeBudgetError(
                "A campaign is about one criterion: keep one in the earlier data."
            )
        earlier = with_nulls(kind.earlier_columns(tidy, table, model)).to_dict("list")
    return {
        "model": model.settings(),
        "policy": policy_settings(policy),
        "shown": shown,
        "earlier": earlier,
    }


def start(
    settings: dict[str, Any],
    table: pd.DataFrame,
    model: Any,
    policy: Any,
    limits: Limits,
    random_seed: int | None,
) -> tuple[Ledger, Planner]:
    """Write a new campaign to a ledger in memory, and check that it can take its first step."""
    earlier_judges = (settings["earlier"] or {}).get("judge", ())
    settings = settings | {
        "judges": indexing.judge_ids(earlier_judges, limits.prices, model.references).tolist(),
        "costs": limits.prices,
        "max_calls": limits.max_calls,
        "random_seed": int(generator(random_seed).integers(2**63)),
    }
    ledger = Ledger.empty()
    rows = json_records(table)
    with ledger.transaction():
        for name, value in settings.items():
            ledger.put(name, value)
        ledger.put_items(enumerate(rows))
        ledger.set_budget(limits.budget)
    planner = rebuild(ledger, model, policy, pd.DataFrame(rows))
    planner.check(np.array(list(limits.prices.values())) / money.UNITS, limits.budget / money.UNITS)
    return ledger, planner


def stored_policy(ledger: Ledger) -> Any:
    """Return the ledger's policy."""
    arguments = ledger.get("policy")
    # A ledger's TopK may name the rule of equal turns as the other job does.
    if arguments["class"] == "TopK" and arguments["rule"] in ("uniform", "round_robin"):
        is_of_systems = ledger.get("model")["class"] == "SystemModel"
        arguments["rule"] = "uniform" if is_of_systems else "round_robin"
    return POLICIES[arguments.pop("class")](**arguments)


def rebuild(
    ledger: Ledger, model: Any = None, policy: Any = None, items: pd.DataFrame | None = None
) -> Planner:
    """Return the planner that a ledger describes, with the objects that are at hand already."""
    model = model or restore(ledger.get("model"))
    policy = policy or stored_policy(ledger)
    subclass = ledger.get("model").get("subclass")
    if subclass not in (None, type(model).__name__):
        raise JudgeBudgetError(
            f"Define or import the model {subclass} before opening its campaign."
        )
    if items is None:
        items = pd.DataFrame(ledger.items())
    retired = sorted({*(ledger.get("retired") or ()), *(ledger.get("absent") or ())})
    kind = planner_class(model, policy, ledger.get("shown") or "items")
    columns = ledger.get("earlier")
    earlier = kind.tidy_earlier(pd.DataFrame(columns), items, model) if columns else None
    judges = pd.Index(ledger.get("judges"))
    model = model.for_judges(judges)
    seed = ledger.get("random_seed")
    return kind(model, policy, items, judges, earlier, retired, seed, also_shown(ledger))


def for_more_data(model: Any, judges: Collection[str]) -> Any:
    """Let people be the reference of a fit, if the campaign has neither them nor another."""
    return model if model.references or PEOPLE in judges else replace(model, reference=HUMAN_IF_ANY)


def refuse_changes(what: str, stored: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to go on if settings differ from those in the ledger, naming each difference."""
    changed = changes(stored, now)
    if changed:
        raise JudgeBudgetError(
            f"Cannot resume, because {what} changed: {'; '.join(changed)}. Undo the change, or "
            "start a new ledger; data= can seed it with the answers that still apply."
        )


def refuse_other_campaign(ledger: Ledger, settings: Mapping[str, Any]) -> None:
    """Refuse a model or earlier data other than the ledger's."""
    # Both are rebuilt, since a ledger lacks the settings that were added after it was written.
    judges = ledger.get("judges")
    stored = restore(ledger.get("model")).for_judges(judges)
    now = restore(settings["model"])
    # One that had no reference keeps none under the default.
    reference = now.for_judges(judges if stored.references else ()).settings()["reference"]
    refuse_changes("the model", stored.settings(), settings["model"] | {"reference": reference})
    stored = ledger.get("earlier") or {}
    now = settings["earlier"] or {}
    refuse_changes("the earlier data", stored, {n: now.get(n) for n in stored} if stored else now)
