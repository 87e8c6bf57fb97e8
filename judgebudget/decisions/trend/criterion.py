"""One criterion's trend: its posterior, its tables, its alarms, and what could still be hidden."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from judgebudget.decisions.differences import Allowances
from judgebudget.decisions.trend import eras, people, unwatched
from judgebudget.decisions.trend.decay import NO_LOSS, STARTS_AT, Decay, decay
from judgebudget.decisions.trend.judges import JudgesView
from judgebudget.decisions.trend.series import Series
from judgebudget.errors import listing
from judgebudget.models.trend.changes import draw_levels
from judgebudget.models.trend.model import CHANGE_CHANCE, LevelData
from judgebudget.wording import number, printable, with_interval

# Each bound of an interval holds at this level, as the gate's do by default.
CONFIDENCE = 0.95
# These give the smallest chance that an alarm rests on, for ten series, some eight draws.
_DRAWS = 4000
_ENDS = ("difference", "lower", "upper")


class Alarm(NamedTuple):
    """An alarm on a criterion's `slice`, or on all its prompts under "".

    It holds `since` a version; `said` is what it shows, and `to_do` what would end it.
    """

    alarm: str
    criterion: str
    since: str
    said: str
    to_do: str
    slice: str = ""


class SliceTrend(NamedTuple):
    """The estimates of a slice, or of all prompts, and their decay."""

    data: LevelData
    decay: Decay


class CriterionTrend:
    """A criterion as the judges and as people see it, at the history's latest version.

    `parts` has all prompts under "", and then any slices. `level` and `change` are draws for all
    prompts, [draw, version].
    """

    def __init__(
        self,
        series: Series,
        margin: float,
        n_criteria: int,
        sliced: bool,
        allowed: Allowances,
        rng: np.random.Generator,
    ) -> None:
        self.series = series
        self.margin = margin
        self.n_criteria = n_criteria
        self.on = f" on {printable(series.criterion)}" if series.criterion else ""
        self.view = JudgesView(series, eras.changes(series, n_criteria), unwatched.rescaled(series))
        self.obstacles = unwatched.of_series(
            series, self.view.as_given, self.view.rescaled, allowed
        )
        self.data, effects = self.view.levels()
        # The slices together have as much of the error rate as all prompts do.
        slices = series.slices() if sliced else {}
        n_series = n_criteria * (2 if slices else 1)
        self.parts = {"": self._watched(self.data, n_series)}
        for name, prompts in slices.items():
            self.parts[name] = self._watched(self.view.levels(prompts)[0], n_series * len(slices))
        self.level, self.change = draw_levels(self.data, self.parts[""].decay.sets, _DRAWS, rng)
        self.labels = people.labelled(self.view)
        self.people = people.peoples_view(self.view, self.labels, self.level, effects, rng)

    def _watched(self, data: LevelData, n_series: int) -> SliceTrend:
        series = self.series
        return SliceTrend(data, decay(data, series.baseline, self.margin, series.sign, n_series))

    def _name(self, version: int) -> str:
        return printable(self.series.versions[version])

    @property
    def first(self) -> int:
        """The version that differences are from: the baseline, or the first after it to compare."""
        return self.series.baseline + int(self.data.is_observed[self.series.baseline :].argmax())

    def _plain_differences(self) -> pd.DataFrame:
        """Return each version's own estimate less that of `first`, with its interval."""
        data = self.data
        first = self.first
        variance = np.diag(data.covariance) - 2 * data.covariance[first]
        reach = ndtri(CONFIDENCE) * np.sqrt((variance + data.covariance[first, first]).clip(0))
        difference = (data.estimate - data.estimate[first]).round(12)
        table = pd.DataFrame(np.c_[difference, difference - reach, difference + reach], None, _ENDS)
        is_known = data.is_observed & data.is_observed[first]
        # A latest version that has nothing to be compared with differs by no known amount.
        is_known[first] &= first == self.series.baseline or first < len(is_known) - 1
        for obstacle in self.obstacles:
            is_known[obstacle.since :] = False
        return table.where(pd.Series(is_known), axis=0)

    def versions(self) -> pd.DataFrame:
        """Return a row for each version."""
        series = self.series
        view = self.view
        positions = range(len(self.series.versions))
        weight = series.weight * ~np.isnan(view.as_given)
        total = np.where(weight.any(axis=1), weight.sum(axis=1), np.nan)
        plain = self._plain_differences()
        level = _intervals(self.level - self.level[:, [self.first]]).where(plain.notna())
        by_people = _intervals(self.people.difference) if self.people else level * np.nan
        runs = view.current.groupby("version")["attempt"].nunique()
        labels = self.labels.groupby("version")["answer"].nunique()
        columns = {
            "criterion": series.criterion,
            "version": series.versions,
            "runs": runs.reindex(positions, fill_value=0).to_numpy(),
            "prompts": np.count_nonzero(weight, axis=1),
            "score": np.nansum(view.as_given * weight, axis=1) / total,
            **plain,
            **level.add_prefix("level_"),
            "p_loss": self.parts[""].decay.chance,
            "decay": self.parts[""].decay.holds,
            "labels": labels.reindex(positions, fill_value=0).to_numpy(),
            **by_people.add_prefix("people_"),
            "margin": self.margin,
            "lower_is_better": series.lower_is_better,
        }
        return pd.DataFrame(columns)

    def changes(self) -> pd.DataFrame:
        """Return the versions whose chance of a change the data have at least doubled."""
        parts = []
        for name, (data, loss) in self.parts.items():
            probability, size, sd = loss.sets.by_version(len(data.estimate))
            reach = ndtri(CONFIDENCE) * sd
            columns = {"criterion": self.series.criterion, "version": self.series.versions}
            figures = {"probability": probability, "size": size}
            ends = {"lower": size - reach, "upper": size + reach, "slice": name}
            parts.append(pd.DataFrame(columns | figures | ends)[probability >= 2 * CHANGE_CHANCE])
        return pd.concat(parts, ignore_index=True)

    def alarms(self, pinned_at: int) -> list[Alarm]:
        """Return those that hold. Pinning a baseline accepts an earlier change of the judge."""
        alarms = [self._decay(name) for name, part in self.parts.items() if part.decay.holds[-1]]
        alarms += filter(None, (self._people_disagree(), self._judge_changed(pinned_at)))
        for since, message, to_do in (*self.obstacles, *self._strangers()):
            message = f"The latest version cannot be compared{self.on}: {message}"
            alarms.append(self._alarm("unwatched", since, message, to_do))
        return alarms

    def _alarm(self, name: str, since: int, message: str, to_do: str) -> Alarm:
        return Alarm(name, self.series.criterion, self.series.versions[since], message, to_do)

    def _decay(self, name: str) -> Alarm:
        data, loss = self.parts[name]
        level = draw_levels(data, loss.sets, _DRAWS, np.random.default_rng(0))[0]
        fall = _latest_in_words(level - level[:, [loss.began - 1]])
        where = f" in {listing([name])}" if name else ""
        alarm = self._alarm(
            "decay",
            loss.began,
            f"The judges see a loss{self.on}{where}: a difference of {fall} from "
            f"{self._name(loss.began - 1)}, against a margin of {self.margin:g}.",
            f"Gate latest against {self._name(loss.began - 1)} to read what got worse, and mend "
            "it. If the loss is accepted, pin a new baseline.",
        )
        return alarm._replace(slice=name)

    def _people_disagree(self) -> Alarm | None:
        view = self.people
        series = self.series
        if view is None or self.parts[""].decay.holds[-1]:
            return None
        is_loss = series.sign * view.difference[:, -1] < -self.margin
        is_in_the_gap = series.sign * view.gap[:, -1] < 0
        if is_loss.mean() < STARTS_AT or 1 - is_in_the_gap.mean() > NO_LOSS / self.n_criteria:
            return None
        after = series.baseline + 1
        return self._alarm(
            "people_disagree",
            after + int((series.sign * view.changes[after:]).argmin()),
            f"People see a loss{self.on} that the judges do not show: a difference of "
            f"{_latest_in_words(view.difference)} from the baseline, going by "
            f"{len(self.labels):,} labels.",
            "Run audit on the history to read the answers that the judges get wrong, and mend the "
            "product and the rubric. Until then, do not trust the gate's passes.",
        )

    def _strangers(self) -> list[unwatched.Obstacle]:
        raters = people.strangers(self.labels, self.series.baseline)
        if not raters:
            return []
        is_theirs = self.labels["rater"].fillna("").isin(raters)
        return [
            unwatched.Obstacle(
                int(self.labels["version"][is_theirs].min()),
                f"{listing(raters)} labelled no version that the earlier raters did, so a milder "
                "or harsher eye cannot be told from a change.",
                "Have them label the next page from trend, which holds some labelled answers "
                f"again; or {unwatched.PIN}.",
            )
        ]

    def _judge_changed(self, pinned_at: int) -> Alarm | None:
        view = self.view
        if not view.changes:
            return None
        change = view.changes[-1]
        again = "Judge the baseline's answers again (record --answers), and record them as such."
        if not view.is_linked:
            message = f"The judge{self.on} is another, and too few answers were judged by both."
            return self._alarm("judge_changed", change.latest, message, again)
        if change.declared or change.run < pinned_at:
            return None
        to_do = "Check the judge with audit, and pin the baseline again to accept it."
        if view.era[self.series.baseline] != view.era[-1]:
            to_do = f"{again} {to_do}"
        return self._alarm(
            "judge_changed",
            change.latest,
            f"The judge has changed{self.on}: it scores the same {change.answers:,} answers "
            f"{abs(change.shift):.2g} {'higher' if change.shift > 0 else 'lower'} than before. "
            "That is not put down to the product.",
            to_do,
        )

    def findings(self) -> list[str]:
        """Say how large a loss could still be hidden."""
        series = self.series
        latest = len(self.series.versions) - 1
        if latest == series.baseline:
            return []
        plain = self._plain_differences().iloc[-1]
        if self.obstacles:
            return [f"Any loss{self.on} could be hidden: the latest version was not compared."]
        if plain.isna().any():
            findings = [f"Any loss{self.on} could be hidden: there is no version to compare with."]
        else:
            findings = [
                f"Going by its own run, the latest version may have lost up to "
                f"{_largest_loss(plain, series.sign)}{self.on} since {self._name(self.first)}, as "
                "the judges see it."
            ]
        if self.people:
            # With few labels the model's interval is mostly its prior, so the wider one is given.
            gap, sd = people.plain_gap(self.people.data)
            ends = _intervals(self.people.difference).iloc[-1]
            center = gap + (self.level[:, -1] - self.level[:, series.baseline]).mean()
            ends["lower"] = min(ends["lower"], center - ndtri(CONFIDENCE) * sd)
            ends["upper"] = max(ends["upper"], center + ndtri(CONFIDENCE) * sd)
            loss = _largest_loss(ends, series.sign)
            findings.append(
                f"As people see it, it may have lost up to {loss}{self.on}, going by "
                f"{len(self.labels):,} labels, of which the newest are of "
                f"{self._name(self.labels['version'].max())}."
            )
        elif not series.is_measure:
            findings.append(
                f"A loss{self.on} that the judges miss would go unseen: people's view needs labels "
                "on the baseline and on later versions."
            )
        return findings

    def assumptions(self) -> list[str]:
        """State what the comparisons rest on."""
        series = self.series
        view = self.view
        stated = list(self.series.notes)
        for change in view.changes:
            if not np.isnan(change.shift):
                stated.append(
                    f"The judge is {'another' if change.declared else 'taken to have changed'} "
                    f"from {self._name(change.latest)} on. Versions are compared through "
                    f"{change.answers:,} answers that were judged both ways."
                )
        if view.is_unsure.any():
            stated.append(
                f"{view.is_unsure.sum():,} versions may have been judged before or after the "
                "change, and are not compared."
            )
        counts = np.count_nonzero(~np.isnan(view.as_given[[series.baseline, -1]]), axis=1)
        if counts[0] != counts[1]:
            stated.append(
                f"The baseline has scores for {counts[0]:,} prompts, and the latest version for "
                f"{counts[1]:,}. Each prompt counts from the version that added it."
            )
        blind = [name for name, part in self.parts.items() if not part.data.is_observed[-1]]
        if blind:
            stated += [f"{listing([name])} has too few prompts to watch." for name in blind if name]
        if self.people:
            stated.append(
                "People's view takes the labels for a random sample of single answers, whatever "
                "their prompts' weights and clusters."
            )
            if self.people.stretched:
                stated.append("The labels' scale is stretched onto the judges', end to end.")
        return stated


def _intervals(draws: np.ndarray) -> pd.DataFrame:
    """Summarise draws, [draw, version], by a row for each version."""
    lower, upper = np.quantile(draws, [1 - CONFIDENCE, CONFIDENCE], axis=0)
    return pd.DataFrame(np.c_[draws.mean(axis=0), lower, upper], columns=_ENDS)


def _latest_in_words(draws: np.ndarray) -> str:
    """Write the latest version's difference with its interval, from draws, [draw, version]."""
    difference, lower, upper = _intervals(draws[:, [-1]]).iloc[0]
    return with_interval(difference, lower, upper, "+")


def _largest_loss(estimate: pd.Series, sign: int) -> str:
    loss = max(-estimate["lower"] if sign > 0 else estimate["upper"], 0)
    return number(loss, loss)
