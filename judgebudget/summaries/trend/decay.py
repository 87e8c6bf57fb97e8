"""The judges' view: each version, and each window of the latest ones, against the baseline.

A window of versions is a system whose tries are theirs, and its difference from the baseline is the
gate's. A history takes thousands of those, so here they come from the bootstrap's moments.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from judgebudget.estimand.bootstrap import Bootstrap, discordant_step, discordant_variance
from judgebudget.summaries.gate.checks import POWER
from judgebudget.summaries.trend import eras
from judgebudget.summaries.trend.series import Series

# An alarm is looked at after every merge, so each look must be this sure of a loss beyond the
# margin. That is z = 2.6.
_BEYOND_THE_MARGIN = 0.005
# And whatever the margin, equal versions may raise one in 2% of histories. Fifty versions, with
# their overlapping windows, count as about a hundred independent looks.
_ANY_LOSS = 0.02 / 100
# On fewer prompts than this, a version is not compared.
_FEWEST_PROMPTS = 10


class Gap(NamedTuple):
    """New less old, with its standard error and degrees of freedom, on so many prompts."""

    difference: float = np.nan
    se: float = np.nan
    dof: float = np.inf
    prompts: int = 0

    def bounds(self, confidence: float) -> tuple[float, float]:
        """Return the lower and the upper bound, which each hold at the confidence."""
        reach = stdtrit(self.dof, confidence) * self.se
        return self.difference - reach, self.difference + reach

    def p_within(self, margin: float, sign: int) -> float:
        """Return the chance that the loss is no more than the margin."""
        return float(stdtr(self.dof, (sign * self.difference + margin) / self.se))


class Window(NamedTuple):
    """The versions from `first` to `last`, both included, against the baseline."""

    first: int
    last: int
    gap: Gap


class JudgesView:
    """The `values` of each version in its `era`, [version, prompt], and the baseline's in each.

    A version whose era is unsure has its earliest there, and its latest in `last_era`.
    """

    def __init__(self, series: Series, changes: list[eras.JudgeChange]) -> None:
        self.series, scores = series, series.scores
        earliest, last = eras.era_of(scores, changes, series.baseline)
        version, positions = scores["version"], range(len(series.versions))
        by_row = scores.assign(earliest=earliest, last=last)
        # Of a version's scores, those of its newest era count, and of an answer's there, the
        # newest.
        is_newest = earliest == by_row["earliest"].groupby(version).transform("max")
        self.current = self._newest(by_row[is_newest])
        self.values = series.by_prompt(self.current)
        ends = (
            self.current.groupby("version")[["earliest", "last"]].max().reindex(positions).ffill()
        )
        self.era, self.last_era = ends.fillna(0).to_numpy(int).T
        self.baselines = self._baselines(by_row[version == series.baseline], changes)
        known = ~np.isnan(self.values)
        self._sums, self._counts = (
            np.vstack([0 * known[:1], part.cumsum(axis=0)])
            for part in (np.nan_to_num(self.values), known)
        )

    @staticmethod
    def _newest(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["run"] == rows.groupby("attempt")["run"].transform("max")]

    def _baselines(
        self, rows: pd.DataFrame, changes: list[eras.JudgeChange]
    ) -> dict[int, tuple[np.ndarray, float]]:
        """Return the baseline's values in each era that it can be put in, with any added variance.

        Where it was not judged itself, it moves as the answers did that were judged both ways.
        """
        series = self.series
        found = {
            int(era): (series.by_prompt(self._newest(of_era))[series.baseline], 0.0)
            for era, of_era in rows.groupby("earliest")
        }
        for era, change in enumerate(changes, 1):
            if era not in found and era - 1 in found and not np.isnan(change.shift):
                values, variance = found[era - 1]
                found[era] = values + change.shift, variance + change.variance
        return found

    def gap(self, first: int, last: int, era: int) -> Gap:
        """Compare a window with the baseline as it is in an era, on the prompts that both have."""
        if era not in self.baselines:
            return Gap()
        series, (old, added) = self.series, self.baselines[era]
        count = self._counts[last + 1] - self._counts[first]
        used = (count > 0) & ~np.isnan(old) & (series.weight > 0)
        if used.sum() < _FEWEST_PROMPTS:
            return Gap(prompts=int(used.sum()))
        gaps = (self._sums[last + 1] - self._sums[first])[used] / count[used] - old[used]
        weight = series.weight[used]
        bootstrap = Bootstrap(weight[None] / weight.sum(), series.cluster[used])
        variance = bootstrap.variance(bootstrap.influence(gaps[None])) + added
        variance += discordant_variance(discordant_step(gaps, series.step), bootstrap.effective)
        difference = round(float(bootstrap.mean(gaps)[0]), 12)
        return Gap(difference, float(np.sqrt(variance)), bootstrap.dof, int(used.sum()))

    def windows(self, last: int) -> list[Window]:
        """Return the last 1, 2, 4, ... and all versions since the baseline that are of one era."""
        era = self.era[last]
        is_alike = (self.era == era) & (self.last_era == era)
        is_alike[: self.series.baseline + 1] = False
        if not is_alike[last]:
            return []
        most = last - int(np.flatnonzero(~is_alike[:last]).max())
        sizes = sorted({most, *(2**power for power in range(most.bit_length()))})
        found = [Window(last + 1 - n, last, self.gap(last + 1 - n, last, era)) for n in sizes]
        return [window for window in found if not np.isnan(window.gap.difference)]

    def decay(self, last: int, margin: float, n_criteria: int) -> Window | None:
        """Return the window that shows decay most surely, as things stood at this version.

        An alarm is about the present, so a window counts only if all shorter ones show the loss
        too.
        """
        shown, sign = [], self.series.sign
        for window in self.windows(last):
            if sign * window.gap.difference >= -margin:
                break
            within, no_loss = (window.gap.p_within(limit, sign) for limit in (margin, 0))
            if within <= _BEYOND_THE_MARGIN and no_loss <= _ANY_LOSS / n_criteria:
                shown.append((within, window))
        return min(shown)[1] if shown else None

    def unseen(self, window: Window, margin: float, n_criteria: int) -> float:
        """Return the lasting loss that this window would have shown, four times in five."""
        se, dof = window.gap.se, window.gap.dof
        needed = (
            margin - stdtrit(dof, _BEYOND_THE_MARGIN) * se,
            -stdtrit(dof, _ANY_LOSS / n_criteria) * se,
        )
        return float(max(needed) + stdtrit(dof, POWER) * se)
