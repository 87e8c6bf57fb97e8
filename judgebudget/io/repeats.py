"""Functions of a system's tries at one prompt, such as pass@k."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing

_OF_PASSES = re.compile(r"(pass@|pass\^|at least )([1-9]\d{0,5})")
_OF_SCORES = ("mean", "max", "min", "median", "mode")


class Repeats(NamedTuple):
    """A function of the tries: "pass@", "pass^" or "at least " with its k, or one of scores."""

    kind: str = "mean"
    k: int = 1

    @classmethod
    def parse(cls, text: object) -> "Repeats":
        """Read a setting such as "pass@3"."""
        if text in _OF_SCORES:
            return cls(str(text))
        match = _OF_PASSES.fullmatch(str(text))
        if match:
            return cls(match[1], int(match[2]))
        raise JudgeBudgetError(
            f"Unknown repeats {text!r}. Known: {listing(_OF_SCORES)}, 'pass@3' (any of three "
            "tries passes), 'pass^3' (all three do) and 'at least 3'."
        )

    def __str__(self) -> str:
        return f"{self.kind}{self.k}" if self.counts_passes else self.kind

    @property
    def counts_passes(self) -> bool:
        """Whether the function is one of the number of passes."""
        return self.kind not in _OF_SCORES

    def of_counts(self, passes: Any, tries: Any) -> np.ndarray:
        """Return the value for c passes in n tries.

        pass@k = 1 - C(n - c, k) / C(n, k) and pass^k = C(c, k) / C(n, k) are the chances that k
        tries, drawn from the n, hold a pass, or only passes. Both are unbiased (Chen et al., 2021).
        """
        if self.kind == "at least ":
            return 1.0 * ((passes >= self.k) & (tries >= self.k))
        # C(m, k) / C(n, k), where m counts the fails for pass@k and the passes for pass^k.
        alike = tries - passes if self.kind == "pass@" else passes
        all_alike: Any = 1.0
        for drawn in range(self.k):
            all_alike = all_alike * np.maximum(alike - drawn, 0) / np.maximum(tries - drawn, 1)
        return 1 - all_alike if self.kind == "pass@" else all_alike

    def refuse_too_few(self, tries: np.ndarray, system: Any, prompt: Any) -> None:
        """Refuse a system and prompt with fewer tries than k. All three are [cell]."""
        short = np.flatnonzero(tries < self.k)
        if len(short):
            first = short[0]
            raise JudgeBudgetError(
                f"{self} needs {self.k} tries at each prompt, but {listing([system[first]])} has "
                f"{tries[first]} at {listing([prompt[first]])} ({len(short):,} such in all). "
                "Lower k, or leave those prompts out."
            )

    def refuse_grades(self, scores: np.ndarray) -> None:
        """Refuse scores that are neither passes nor fails."""
        odd = scores[(scores != 0) & (scores != 1) & ~np.isnan(scores)]
        if len(odd):
            raise JudgeBudgetError(
                f"{self} counts passes, so each try's score must be 0 or 1, not {odd[0]:g}."
            )


def reduce_tries(table: pd.DataFrame, repeats: Repeats) -> pd.DataFrame:
    """Give all of a judge's rows for a system and prompt the function's value over the tries.

    A try is a value of the column trial, or else a row. Where failed calls (NaN) leave fewer than
    k tries, the whole is a failed call.
    """
    cell = table.groupby(["judge", "system", "prompt"], observed=True).ngroup().to_numpy()
    score = table["score"].set_axis(cell)
    if repeats.counts_passes:
        repeats.refuse_grades(score.to_numpy())
    if "trial" in table:
        trial = pd.factorize(table["trial"])[0]
        trial = np.where(trial < 0, -1 - np.arange(len(trial)), trial)
        score = score.groupby([cell, trial]).mean().droplevel(1)
    tries = score.groupby(level=0)
    if repeats.counts_passes:
        first = table.iloc[np.unique(cell, return_index=True)[1]]
        repeats.refuse_too_few(
            tries.size().to_numpy(), first["system"].array, first["prompt"].array
        )
        # Raters may split on a try, which then counts by their majority.
        passes = (score >= 0.5).groupby(level=0).sum()
        counts, at = np.unique(np.c_[passes, tries.count()], axis=0, return_inverse=True)
        value = np.where(counts[:, 1] < repeats.k, np.nan, repeats.of_counts(*counts.T))[at]
    elif repeats.kind == "mode":
        value = tries.agg(
            lambda given: given.value_counts(sort=False).idxmax() if given.count() else None
        )
    else:
        value = tries.agg(repeats.kind)
    return table.assign(score=np.asarray(value, float)[cell])
