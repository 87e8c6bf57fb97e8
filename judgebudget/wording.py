"""Write names and numbers for people. Every result is written by these rules."""

import math
from collections.abc import Iterable

from judgebudget.masking import masked

# A billionth is the smallest amount that a ledger holds, and finer than any score.
_MOST_DECIMALS = 9


def printable(text: object, width: int = 60) -> str:
    """Return text on one line, with no keys or control characters, and cut if it is long."""
    text = "".join(c if c.isprintable() else " " for c in masked(str(text)))
    tail = width // 3
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def decimals_for(size: float) -> int:
    """Return the number of decimals that shows two significant digits of a positive size."""
    return min(max(1 - math.floor(math.log10(size)), 0), _MOST_DECIMALS)


def number(value: float, uncertainty: float = 0.0, sign: str = "") -> str:
    """Write a figure as finely as its uncertainty deserves; "" for NaN.

    A figure with no uncertainty gets three significant digits. `sign` is "+" to show a plus.
    """
    if math.isnan(value):
        return ""
    is_uncertain = uncertainty > 1e-9 * abs(value)
    size = uncertainty if is_uncertain else abs(value) / 10 or 1
    return f"{value:{sign}z,.{decimals_for(size)}f}"


def with_interval(value: float, lower: float, upper: float, sign: str = "") -> str:
    """Write "value (lower to upper)"; "" if the value is NaN."""
    if math.isnan(value):
        return ""
    half_width = (upper - lower) / 2
    point, low, high = (number(figure, half_width, sign) for figure in (value, lower, upper))
    return f"{point} ({low} to {high})"


def chance(probability: float) -> str:
    """Write a probability, which is never shown as none or as certain."""
    if probability < 0.01:
        return "under 1%"
    if probability > 0.99:
        return "over 99%"
    return f"{probability:.0%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun, as in "1 win" and "2 wins"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def in_a_sentence(ids: Iterable[object], most: int = 8) -> str:
    """Join names as "a, b and c", and count those beyond the most."""
    names = [printable(name) for name in ids]
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"
