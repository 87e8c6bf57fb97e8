"""What a campaign is likely to cost."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from judgebudget.campaign.issuer import AttachedJudges, RequestIssuer
from judgebudget.campaign.ledger import Outcome
from judgebudget.campaign.planning.money import UNITS, to_units
from judgebudget.campaign.planning.requests import Call, State
from judgebudget.judges.protocol import Judge

# A few rehearsals show the order of the cost, and take seconds.
_REHEARSALS = 5


class Forecast(NamedTuple):
    """Further spend: `likely`, from `low` to `high`, and that of judging `everything` once."""

    likely: float
    low: float
    high: float
    everything: float


def _typical_prices(issuer: RequestIssuer, judges: Mapping[str, Judge]) -> dict[str, int]:
    """Return each judge's mean cost so far, or else its own estimate, or else its listed price."""
    answered = issuer.history().own(State.ANSWERED)
    planner = issuer.planner
    prices = issuer.ledger.get("costs")
    middle = int(np.argsort(planner.lengths)[len(planner.lengths) // 2])
    for name, at in zip(prices, issuer.priced(prices)):
        estimate = getattr(judges.get(name), "typical_cost", lambda _: None)
        paid = answered["cost"][answered["judge"] == at]
        if len(paid):
            prices[name] = round(paid.mean())
            continue
        typical = estimate(planner.request(Call(at, middle, middle, 0)))
        if typical is not None:
            prices[name] = to_units(typical)
    return prices


def _rehearse(issuer: RequestIssuer, prices: dict[str, int], seed: int) -> float | None:
    """Return what the rest costs on made-up answers, in a copy of the ledger; None without any."""
    planner = issuer.planner
    answer = planner.imagine(np.random.default_rng(seed))
    if answer is None:
        return None
    ledger = issuer.ledger.copy()
    rehearsal = RequestIssuer(ledger, planner)
    ledger.put("costs", prices)
    with ledger.transaction():
        while calls := rehearsal.issue(max(20, len(rehearsal.history()) // 4), AttachedJudges()):
            values = answer(rehearsal.history().rows[[call.id - 1 for call in calls]]).tolist()
            ledger.record(
                [Outcome(c.id, prices[planner.judges[c.judge]], v) for c, v in zip(calls, values)]
            )
    return (ledger.account().spent - issuer.ledger.account().spent) / UNITS


def forecast(issuer: RequestIssuer, judges: Mapping[str, Judge]) -> Forecast:
    """Rehearse a campaign that has a goal. Any other spends its budget, or judges everything."""
    prices = _typical_prices(issuer, judges)
    history = issuer.history()
    planner = issuer.planner
    questions = history.own(State.ANSWERED, State.OPEN)[["judge", "first", "second"]]
    judge_of_question = np.unique(questions)["judge"]
    left = np.maximum(
        planner.questions() - np.bincount(judge_of_question, minlength=len(planner.judges)), 0
    )
    everything = float(left[issuer.priced(prices)] @ list(prices.values())) / UNITS
    rehearsals = (_rehearse(issuer, prices, seed) for seed in range(_REHEARSALS))
    spends = [spend for spend in rehearsals if spend is not None]
    if not spends:
        repeats = planner.repeats()
        spends = [min(issuer.ledger.account().free / UNITS, everything and everything * repeats)]
    return Forecast(float(np.median(spends)), min(spends), max(spends), everything)
