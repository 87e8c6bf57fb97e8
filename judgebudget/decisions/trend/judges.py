"""The judges' view: each version's level, on one judge's footing."""

from dataclasses import replace

import numpy as np

from judgebudget.decisions.trend import eras
from judgebudget.decisions.trend.series import Series
from judgebudget.models.trend.estimates import Panel, estimate_levels
from judgebudget.models.trend.model import LevelData, unknown_variance


class JudgesView:
    """The `current` rows of a series, and their `panel`, as the newest judge would score.

    Each version is of an `era`, [version]. One that `is_unsure` of it has no scores in the panel.
    `rescaled` are the versions from which on the scale is another.
    """

    def __init__(
        self, series: Series, changes: list[eras.JudgeChange], rescaled: list[int]
    ) -> None:
        self.series = series
        self.changes = changes
        self.rescaled = rescaled
        earliest, last = eras.era_of(series.scores, changes, series.baseline)
        rows = series.scores.assign(earliest=earliest, last=last)
        # Of a version's scores, those of its newest era count, and of a run's there, the newest.
        rows = rows[earliest == rows.groupby("version")["earliest"].transform("max")]
        rows = rows[rows["run"] == rows.groupby("attempt")["run"].transform("max")]
        ends = rows.groupby("version")[["earliest", "last"]].max()
        ends = ends.reindex(range(len(series.versions))).ffill().fillna(0)
        self.era, last_era = ends.to_numpy(int).T
        self.is_unsure = self.era != last_era

        shifts = np.nan_to_num([change.shift for change in changes])
        offset = shifts.sum() - np.r_[0, shifts.cumsum()][self.era]
        self.current = rows.assign(score=rows["score"] + offset[rows["version"]])
        self.as_given, tries = series.by_prompt(rows)
        scores = np.where(self.is_unsure[:, None], np.nan, self.as_given + offset[:, None])
        self.panel = Panel(
            scores, tries, series.weight, series.cluster, series.sd, series.increment
        )

    def levels(self, prompts: np.ndarray | None = None) -> tuple[LevelData, np.ndarray]:
        """Return the versions' estimates on some prompts, or on all, and those prompts' effects.

        A shift between judges is known only as well as the answers that both scored show it.
        """
        panel = self.panel if prompts is None else self.panel.of_prompts(prompts)
        data, effects = estimate_levels(panel)
        unknown = unknown_variance(data.change_sd)
        position = np.arange(len(self.era))
        breaks = [(self.era <= n, change.variance) for n, change in enumerate(self.changes)]
        breaks += [(position < version, unknown) for version in self.rescaled]
        covariance = data.covariance.copy()
        for is_before, variance in breaks:
            is_apart = is_before != is_before[-1]
            covariance += np.nan_to_num(variance, nan=unknown) * np.outer(is_apart, is_apart)
        return replace(data, covariance=covariance), effects

    @property
    def is_linked(self) -> bool:
        """Whether the latest version's judge can be held against the baseline's."""
        first, last = sorted(self.era[[self.series.baseline, -1]])
        return not any(np.isnan(change.shift) for change in self.changes[first:last])
