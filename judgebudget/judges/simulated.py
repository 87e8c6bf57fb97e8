"""A simulated judge, for trying a plan before paying for it."""

import hashlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit

from judgebudget.judges.protocol import Request


@dataclass(frozen=True, eq=False)
class SimulatedJudge:
    """A judge with known faults, who gives scores or verdicts as the request asks.

    The same request always gets the same answer, in any process and in any order.

    Parameters
    ----------
    truth : mapping or Series
        Each item's true score, or its quality in logits. For answers, each system's, or each
        (system, prompt)'s.
    noise_sd : float or mapping
        The spread of one score, for all items or for each.
    offset : float
        Leniency, added to every score.
    disagreement : float
        The sd of the judge's own lasting opinion of each item.
    scale : (float, float), optional
        Scores are clipped to it.
    whole : bool
        Round scores to whole numbers.
    lengths : mapping or Series, optional
        Each item's length, in any unit.
    length_bias : float
        What one sd of length adds to an item in the judge's eyes.
    position_bias : float
        The advantage of being shown first, in logits.
    deterministic : bool
        Give the same answer to a repeated question, as at temperature 0.
    random_seed : int

    Examples
    --------
    >>> judge = SimulatedJudge({"x": 3.0}, noise_sd=0.01, offset=1, whole=True)
    >>> judge(Request(1, "lenient", item="x"))
    4.0
    """

    truth: Mapping[str, float] | pd.Series
    _: KW_ONLY
    noise_sd: float | Mapping[str, float] | pd.Series = 0.5
    offset: float = 0.0
    disagreement: float = 0.0
    scale: tuple[float, float] | None = None
    whole: bool = False
    lengths: Mapping[str, float] | pd.Series | None = None
    length_bias: float = 0.0
    position_bias: float = 0.0
    deterministic: bool = False
    random_seed: int = 0
    instant: ClassVar[bool] = True

    @cached_property
    def _sway(self) -> dict[str, float]:
        lengths = pd.Series(self.lengths, dtype=float)
        return (
            (self.length_bias * (lengths - lengths.mean()) / lengths.std(ddof=0))
            .fillna(0)
            .to_dict()
        )

    def _rng(self, *key: object) -> np.random.Generator:
        digest = hashlib.sha256(repr((self.random_seed, *key)).encode()).digest()
        return np.random.default_rng(int.from_bytes(digest))

    def _view(self, judge: str, item: Any) -> float:
        opinion = self.disagreement and self._rng(judge, item).normal(0, self.disagreement)
        known = item if item in self.truth or isinstance(item, str) else item[0]
        return self.truth[known] + self._sway.get(item, 0.0) + opinion

    def __call__(self, request: Request) -> float | str:
        """Answer one request."""
        rng = self._rng(
            request.judge, request.question, 0 if self.deterministic else request.repeat
        )
        views = [self._view(request.judge, item) for item in request.question]
        if request.item is None:
            p_first = expit(views[0] - views[1] + self.position_bias)
            return "first" if rng.random() < p_first else "second"
        if isinstance(self.noise_sd, int | float):
            sd = self.noise_sd
        else:
            sd = self.noise_sd[request.item]
        score = rng.normal(views[0] + self.offset, sd)
        return float(np.clip(round(score) if self.whole else score, *(self.scale or (None, None))))
