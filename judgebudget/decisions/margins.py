"""Give each criterion its own limits. A limit is in its criterion's units."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.checks import OTHERS, not_negative

type ByCriterion = float | str | Mapping[str, Any] | None


class Margin(NamedTuple):
    """A loss that is acceptable: in the scores' units, or as a share of the old value."""

    size: float
    is_share: bool = False

    @classmethod
    def parse(cls, given: Any, what: str = "margin") -> "Margin":
        """Read a number, or a percentage such as "10%"."""
        if _is_percentage(given):
            return cls(not_negative(given.strip()[:-1], what) / 100, True)
        return cls(not_negative(given, what))

    def beside(self, old: float) -> float:
        """Return it in the scores' units."""
        return float(f"{self.size * abs(old):.4g}") if self.is_share else self.size


def _is_percentage(given: Any) -> bool:
    return isinstance(given, str) and given.strip().endswith("%")


def for_each_criterion(
    given: ByCriterion,
    known: Collection[str],
    measures: Collection[str],
    what: str,
    check: Callable[[Any, str], Any],
) -> tuple[dict[str, Any], list[str]]:
    """Return the value of each criterion that has one, through the `check`, and what is to be said.

    A bare number is in the scores' units, so beside scores it serves none of the `measures`.
    """
    if not isinstance(given, Mapping):
        given = {} if given is None else {OTHERS: given}
    unknown = [name for name in given if name != OTHERS and name not in known]
    if unknown:
        hint = f"Known: {listing(known, 20)}." if any(known) else "This fit names none."
        raise JudgeBudgetError(f"{what} names the unknown criterion {listing(unknown)}. {hint}")
    values = {name: check(value, what) for name, value in given.items()}
    if OTHERS not in values:
        return values, []
    bare = values.pop(OTHERS)
    unserved = []
    if len(known) > 1 and given[OTHERS] and not _is_percentage(given[OTHERS]):
        unserved = [name for name in measures if name not in values]
    example = "10%" if what == "margin" else "NUMBER"
    notes = [
        f"A bare {what} serves no measure: give {listing([name])} its own, as in {name}={example}."
        for name in unserved
    ]
    return {name: bare for name in known if name not in unserved} | values, notes
