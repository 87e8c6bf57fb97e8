"""The one error and the one warning that input can cause."""

import os
import warnings
from collections.abc import Iterable

from judgebudget.masking import masked


class JudgeBudgetError(ValueError):
    """Input that cannot be used. The message names the cause and what to do.

    Parameters
    ----------
    message : str
    flags : iterable of str
        What the command line should be given to read the input, where that is known.

    Examples
    --------
    >>> try:
    ...     jb.ScoreModel(scale=(5, 1))
    ... except jb.JudgeBudgetError as error:
    ...     print(error)
    scale must be (lowest, highest), such as (1, 5), not (5, 1).
    """

    def __init__(self, message: str, flags: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.flags = list(flags)


class NotATableError(JudgeBudgetError):
    """A file that is whole, but is no table of the wanted kind."""


class EmptySheetError(JudgeBudgetError):
    """A sheet in which nobody has filled in a score."""


class NotCoveredError(JudgeBudgetError):
    """A prior or a graph that a model's own Laplace fit cannot take."""


class JudgeBudgetWarning(UserWarning):
    """Something that changes how a result should be read.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=jb.JudgeBudgetWarning):
    ...     scores = jb.read_scores("pilot.csv")
    """


class FailedBatchWarning(JudgeBudgetWarning):
    """Every request in a file of batch results failed."""


def warn(message: str, kind: type[Warning] = JudgeBudgetWarning) -> None:
    """Issue a `JudgeBudgetWarning` that points at the caller's own line."""
    warnings.warn(masked(message), kind, skip_file_prefixes=(os.path.dirname(__file__),))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting long names and long lists."""
    names = list(names)
    shown = ", ".join(repr(masked(str(name))[:80]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
