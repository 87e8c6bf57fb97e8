"""How systems stand, behind one interface, whichever model the draws come from."""

from collections.abc import Callable
from typing import Any

from judgebudget.decisions.standings.draws import Standings
from judgebudget.decisions.standings.scores import of_scores
from judgebudget.decisions.standings.verdicts import VerdictStandings
from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.read import group

# By the variable that holds a job's answer.
_KINDS: dict[str, Callable[[Any], Standings]] = {
    "quality": VerdictStandings,
    "system_score": of_scores,
}


def standings(posterior: Any) -> Standings:
    """Return the standings of a fit to one criterion."""
    for answer, kind in _KINDS.items():
        if answer in group(posterior, "posterior"):
            return kind(posterior)
    raise JudgeBudgetError("This needs a fit of SystemModel or BradleyTerry.")
