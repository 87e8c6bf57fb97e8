"""Which questions, and which items, a judge is not to be asked about again."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from judgebudget.campaign.planning.history import History
from judgebudget.campaign.planning.requests import State

# This many failures in a row, on several questions, are the judge's trouble and not the questions'.
_STREAK, _QUESTIONS = 8, 4
# Failed requests after which a question is given up, and an item that was one of a pair.
_FOR_A_QUESTION, _FOR_AN_ITEM = 2, 3


class Failures(NamedTuple):
    """`hopeless` has rows of (judge, first, second). The masks are [judge, item].

    A `suspect` item has failed and never worked. A `refused` one has done so often enough.
    """

    hopeless: np.ndarray
    suspect: np.ndarray
    refused: np.ndarray


def _blamed(ended: np.ndarray) -> list[tuple[int, int]]:
    """Return the questions of one judge's failed requests, leaving out long streaks."""
    failed = ended["state"] == State.FAILED
    streak = np.cumsum(~failed)[failed]
    questions = ended[failed][["first", "second"]].tolist()
    runs = [
        questions[run[0] : run[-1] + 1]
        for run in np.split(np.arange(len(streak)), 1 + np.flatnonzero(np.diff(streak)))
    ]
    return [q for run in runs if len(run) < _STREAK or len(set(run)) < _QUESTIONS for q in run]


def failures(history: History, n_judges: int, n_items: int, final: Sequence[int] = ()) -> Failures:
    """Read the failures off the history. The requests with these `final` ids count twice."""
    suspect, refused = np.zeros((2, n_judges, n_items), bool)
    hopeless: list[tuple[int, ...]] = []
    ended = history.where(State.ANSWERED, State.FAILED) if history.any_failed else history.rows[:0]
    for judge in np.unique(ended["judge"][ended["state"] == State.FAILED]):
        of_judge = ended[ended["judge"] == judge]
        for_good = of_judge[np.isin(of_judge["id"], final) & (of_judge["state"] == State.FAILED)]
        blamed = _blamed(of_judge) + for_good[["first", "second"]].tolist()
        worked = of_judge[of_judge["state"] == State.ANSWERED]
        again = {question for question, n in Counter(blamed).items() if n >= _FOR_A_QUESTION}
        done = set(
            worked[np.isin(worked["first"], [a for a, _ in again])][["first", "second"]].tolist()
        )
        hopeless += [(judge, *question) for question in sorted(again - done)]
        sound = np.zeros(n_items + 1, bool)
        sound[worked["first"]] = sound[worked["second"]] = sound[-1] = True
        count = Counter(item for question in blamed for item in question if not sound[item])
        suspect[judge, list(count)] = True
        # A pair's failure is put down to whichever of its items has failed more.
        culprits = Counter(max(question, key=count.__getitem__) for question in blamed)
        least = _FOR_A_QUESTION if of_judge["second"][0] < 0 else _FOR_AN_ITEM
        refused[judge, [item for item, n in culprits.items() if n >= least and count[item]]] = True
    return Failures(np.array(hopeless, int).reshape(-1, 3), suspect, refused)
