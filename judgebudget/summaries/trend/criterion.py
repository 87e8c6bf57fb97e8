"""One criterion's trend: its tables, its alarms, and what could still be hidden."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from judgebudget.data.export import printable
from judgebudget.summaries.gate.reasons import number
from judgebudget.summaries.trend import eras, people
from judgebudget.summaries.trend.decay import Gap, JudgesView
from judgebudget.summaries.trend.series import Series

# Each bound of an interval holds at this level, as the gate's do by default.
CONFIDENCE = 0.95
# With this many runs, the baseline's own noise is no longer most of a window's.
_BASELINE_RUNS = 3


class Alarm(NamedTuple):
    """An alarm on a criterion: the version `since` which it holds, and what is said of it."""

    alarm: str
    criterion: str
    since: str
    said: str
    to_do: str


class CriterionTrend:
    """A criterion as the judges and as people see it, at the history's latest version."""

    def __init__(
        self,
        series: Series,
        margin: float,
        n_criteria: int,
        likelihood: str,
        rng: np.random.Generator,
    ) -> None:
        self.series, self.margin, self.n_criteria = series, margin, n_criteria
        self.last, self.on = (
            len(series.versions) - 1,
            f" on {printable(series.criterion)}" * bool(series.criterion),
        )
        self.changes = eras.changes(series, n_criteria)
        self.view = JudgesView(series, self.changes)
        self.decay = [self.view.decay(at, margin, n_criteria) for at in range(self.last + 1)]
        self.labels = people.label_counts(self.view)
        self.labelled = people.windows(self.view, margin, likelihood, rng)

    def _name(self, version: int) -> str:
        return printable(self.series.versions[version])

    def _stretch(self, first: int, last: int) -> str:
        return self._name(first) + f" to {self._name(last)}" * (last > first)

    def versions(self) -> pd.DataFrame:
        """Return a row for each version."""
        series, view, rows = self.series, self.view, []
        runs = view.current.groupby("version")["attempt"].nunique()
        for at, name in enumerate(series.versions):
            readings = [view.gap(at, at, era) for era in range(view.era[at], view.last_era[at] + 1)]
            bounds = np.array([gap.bounds(CONFIDENCE) for gap in readings]) * (
                at != series.baseline
            )
            weight = series.weight * ~np.isnan(view.values[at])
            window = next((one for one in self.labelled if one.first <= at), None)
            rows.append(
                {
                    "criterion": series.criterion,
                    "version": name,
                    "runs": runs.get(at, 0),
                    "prompts": readings[0].prompts,
                    "score": np.nansum(view.values[at] * weight) / (weight.sum() or np.nan),
                    "difference": readings[0].difference if len(readings) == 1 else np.nan,
                    "lower": bounds[:, 0].min(),
                    "upper": bounds[:, 1].max(),
                    "decay": self.decay[at] is not None,
                    "labels": self.labels[at],
                    **{f"people_{n}": v for n, v in _peoples_estimate(window).items()},
                    "margin": self.margin,
                    "lower_is_better": series.lower_is_better,
                }
            )
        return pd.DataFrame(rows)

    def windows(self) -> pd.DataFrame:
        """Return a row for each window that ends at the latest version."""
        names, rows = self.series.versions, list[dict[str, object]]()
        for first, _, gap in self.view.windows(self.last):
            rows.append({"view": "judges", "first": names[first], "labels": 0, **_estimate(gap)})
        for window in self.labelled:
            about = {"view": "people", "first": names[window.first], "labels": window.labels[0]}
            rows.append({**about, **_peoples_estimate(window)})
        columns = ["criterion", "view", "first", "labels", "difference", "lower", "upper"]
        return pd.DataFrame(rows, columns=columns).assign(criterion=self.series.criterion)

    def alarms(self, pinned_at: int) -> list[Alarm]:
        """Return those that hold. Pinning a baseline accepts an earlier change of the judge."""
        found = (self._decay(), self._people_disagree(), self._judge_changed(pinned_at))
        return [alarm for alarm in found if alarm]

    def _alarm(self, name: str, since: int, said: str, to_do: str) -> Alarm:
        return Alarm(name, self.series.criterion, self.series.versions[since], said, to_do)

    def _decay(self) -> Alarm | None:
        if (window := self.decay[-1]) is None:
            return None
        since = max(at for at, held in enumerate(self.decay) if held is None) + 1
        return self._alarm(
            "decay",
            since,
            f"Losses have added up{self.on}: against the baseline, the judges see a difference of "
            f"{in_words(_estimate(window.gap))} for {self._stretch(window.first, self.last)}, "
            f"beyond the margin of {self.margin:g}.",
            "Gate latest against baseline to read what got worse, and mend it. If the loss is "
            "accepted, pin a new baseline.",
        )

    def _people_disagree(self) -> Alarm | None:
        window = people.loss(self.labelled, self.margin, self.n_criteria)
        if window is None or self.decay[-1]:
            return None
        return self._alarm(
            "people_disagree",
            window.first,
            f"People see a loss{self.on} that the judges do not show: a difference of "
            f"{in_words(_peoples_estimate(window))} for {self._stretch(window.first, self.last)}, "
            f"from {sum(window.labels):,} labels.",
            "Run audit on the history to read the answers that the judges get wrong, and mend the "
            "product and the rubric. Until then, do not trust the gate's passes.",
        )

    def _judge_changed(self, pinned_at: int) -> Alarm | None:
        if not self.changes:
            return None
        change, is_linked = self.changes[-1], self.view.era[-1] in self.view.baselines
        again = "Judge the baseline's answers again, and record them under its name."
        if not is_linked:
            said = f"The judge{self.on} is another, and too few answers were judged by both."
            return self._alarm("judge_changed", change.latest, said, again)
        if change.declared or change.run < pinned_at:
            return None
        is_direct = not self.view.baselines[self.view.era[-1]][1]
        return self._alarm(
            "judge_changed",
            change.latest,
            f"The judge has changed{self.on}: it scores the same {change.answers:,} answers "
            f"{abs(change.shift):.2g} {'higher' if change.shift > 0 else 'lower'} than before. "
            "That is not put down to the product.",
            f"{again * (not is_direct)} Check the judge with audit, and pin the baseline again to "
            "accept it.".strip(),
        )

    def findings(self) -> list[str]:
        """Say how large a loss could still be hidden, and what would show a smaller one."""
        series, view, said = self.series, self.view, []
        if windows := view.windows(self.last):
            largest = _largest_loss(_estimate(windows[0].gap), series.sign)
            unseen = min(view.unseen(window, self.margin, self.n_criteria) for window in windows)
            said.append(
                "As the judges see it, the latest version may have lost up to "
                f"{number(largest, largest)}{self.on}. A lasting loss of under "
                f"{number(unseen, unseen)} could raise no alarm."
            )
            attempts = view.current.loc[view.current["version"] == series.baseline, "attempt"]
            if attempts.nunique() < _BASELINE_RUNS and unseen > 3 * self.margin:
                said.append(
                    "The baseline's own luck never averages out. If its results vary from run to "
                    f"run, record more runs of it: it has {attempts.nunique()}, and "
                    f"{_BASELINE_RUNS} are enough."
                )
        elif self.last > series.baseline:
            said.append(
                f"Any loss{self.on} could be hidden: the latest version cannot be compared with "
                "the baseline, for want of prompts that the same judge scored for both."
            )
        if self.labelled:
            window = min(self.labelled, key=lambda one: one.found.draws.std())
            largest = _largest_loss(_peoples_estimate(window), series.sign)
            said.append(
                f"As people see it, {self._stretch(window.first, self.last)} may have lost up to "
                f"{number(largest, largest)}{self.on}, going by {sum(window.labels):,} labels."
            )
        elif self.last > series.baseline and not series.is_measure:
            said.append(
                f"A loss{self.on} that the judges miss would go unseen: people's view needs "
                f"{people.FEWEST_LABELS} labels each on the baseline and on later versions."
            )
        return said

    def assumptions(self) -> list[str]:
        """State what the comparisons rest on."""
        series, view, said = self.series, self.view, list(self.series.notes)
        for era, change in enumerate(self.changes, 1):
            if era in view.baselines:
                through = f"{change.answers:,} answers that were judged both ways"
                how = through if view.baselines[era][1] else "the baseline, which was judged again"
                said.append(
                    f"The judge is {'another' if change.declared else 'taken to have changed'} "
                    f"from {self._name(change.latest)} on. Versions are compared through {how}."
                )
        if unsure := np.count_nonzero(view.era != view.last_era):
            said.append(
                f"{unsure:,} versions may have been judged before or after the change. They have "
                "only an interval that covers both, and raise no alarm."
            )
        scored = ~np.isnan(view.values[[series.baseline, -1]])
        if (scored[0] != scored[1]).any():
            said.append(
                f"The baseline has scores for {scored[0].sum():,} prompts, and the latest version "
                f"for {scored[1].sum():,}. A difference is for those that both have, here "
                f"{scored.all(axis=0).sum():,}."
            )
        if against := max((window.against for window in self.labelled), default=0):
            said += [
                f"In people's view, the versions up to {self._name(against)} stand in for the "
                "baseline where it has too few labels of its own."
            ] * (against > series.baseline)
        if self.labelled:
            said.append(
                "People's view is of a window's mean over all tries, from labels that are a "
                "random sample."
            )
            if self.labelled[0].rescaled:
                said.append("The labels' scale is stretched onto the judges', end to end.")
        return said


def _estimate(gap: Gap) -> dict[str, float]:
    return dict(zip(("difference", "lower", "upper"), (gap.difference, *gap.bounds(CONFIDENCE))))


def _peoples_estimate(window: people.LabelledWindow | None) -> dict[str, float]:
    if window is None:
        return _estimate(Gap())
    lower, upper = np.quantile(window.found.draws, [1 - CONFIDENCE, CONFIDENCE])
    return {"difference": window.found.new - window.found.old, "lower": lower, "upper": upper}


def _largest_loss(estimate: dict[str, float], sign: int) -> float:
    return max(-estimate["lower"] if sign > 0 else estimate["upper"], 0)


def in_words(estimate: dict[str, float] | pd.Series) -> str:
    """Write a difference with its interval, or whichever of them is known."""
    half = (estimate["upper"] - estimate["lower"]) / 2
    point, lower, upper = (number(estimate[n], half, "+") for n in ("difference", "lower", "upper"))
    return f"{point} ({lower} to {upper})".strip() if lower else ""
