"""`trend`, and its result."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.decisions.gate.assessment import allowances
from judgebudget.decisions.margins import ByCriterion
from judgebudget.decisions.trend import watch
from judgebudget.decisions.trend.criterion import Alarm, CriterionTrend
from judgebudget.io.checks import generator, one_of
from judgebudget.io.export import json_records
from judgebudget.masking import masked
from judgebudget.models.systems.model import SystemModel
from judgebudget.posterior.write import labels, sampled
from judgebudget.render import trend as document
from judgebudget.render.formats import write_as

if TYPE_CHECKING:
    from judgebudget.models.trend.graph import Graph

# The version of the JSON's layout. Keys may be added within a version, and never change.
LAYOUT = 2


@dataclass(frozen=True)
class Trend:
    """The result of `trend`.

    Attributes
    ----------
    alarms : set of str
        Any of "decay", "people_disagree", "judge_changed" and "unwatched".
    since : dict
        For each alarm, the version at which its cause most likely began.
    reason : str
        What each alarm shows and what to do, or that there is none.
    details : DataFrame
        A row for each alarm, criterion and `slice`, with `since`, `said` and `to_do`.
    versions : DataFrame
        A row for each criterion and version, oldest first: the judges' `score`; its `difference`
        from the baseline with a 90% interval, by the run alone, and under `level_` by the model;
        `p_loss` and whether `decay` held, given the versions up to it; its `labels`; and under
        `people_`, people's difference; its `date` and `commit`. A version that could not be
        compared has no difference.
    changes : DataFrame
        The versions at which the level may have moved: `criterion`, `version`, `probability`, the
        `size` if it did with its `lower` and `upper` bound, and any `slice`.
    posterior : DataTree
        Draws of `level`, `change` and, with labels, `people_difference`, by version and criterion.
    findings : tuple of str
        How large a loss could still be hidden.
    assumptions : tuple of str
    baseline, latest : str
    history : str
        The folder, as it was given.
    """

    details: pd.DataFrame
    versions: pd.DataFrame
    changes: pd.DataFrame
    posterior: xr.DataTree
    findings: tuple[str, ...]
    assumptions: tuple[str, ...]
    baseline: str
    latest: str
    history: str
    # Each criterion's data and fit, for `build` and for choosing the next labels.
    by_criterion: Mapping[str, CriterionTrend] = field(repr=False)

    def build(self, criterion: str | None = None, of: str = "level") -> "Graph":
        """Return the PyMC model that defines the fit.

        Parameters
        ----------
        criterion : str, optional
            The default is the first.
        of : {"level", "gap"}
            The judges' level, or with labels how far people's view lies from it.

        Returns
        -------
        pymc.Model
        """
        from judgebudget.models.trend.graph import build

        names = list(self.by_criterion)
        name = names[0] if criterion is None else one_of(criterion, "criterion", names)
        fit = self.by_criterion[name]
        observed = {"level": fit.data}
        if fit.people:
            observed["gap"] = fit.people.data
        return build(observed[one_of(of, "series", observed)], fit.series.versions)

    @property
    def alarms(self) -> set[str]:
        """The alarms that hold."""
        return set(self.details["alarm"])

    @property
    def since(self) -> dict[str, str]:
        """For each alarm, the earliest version at which it began, on any criterion."""
        order = list(self.versions["version"].unique())
        since = self.details.groupby("alarm")["since"]
        return {alarm: min(names, key=order.index) for alarm, names in since}

    @property
    def criteria(self) -> list[str]:
        """The criteria that are watched, those with an alarm first."""
        names = self.versions["criterion"].unique()
        return sorted(names, key=lambda name: name not in {*self.details["criterion"]})

    @property
    def headline(self) -> str:
        """The alarms, in a few words."""
        words = [alarm.replace("_", " ") for alarm in self.details["alarm"].unique()]
        return ", ".join(words) or "no alarm"

    def paragraphs(self) -> list[str]:
        """Say what each alarm shows and what to do, or that there is none.

        Returns
        -------
        list of str
        """
        return document.paragraphs(self)

    @property
    def reason(self) -> str:
        """What each alarm shows and what to do, or that there is none."""
        return " ".join(self.paragraphs())

    def __repr__(self) -> str:
        return f"<Trend {self.headline}: {self.reason}>"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def tables(self) -> dict[str, pd.DataFrame]:
        """Write out the likely changes, and each criterion's versions, as text, the newest first.

        Returns
        -------
        dict
            Each table under its title.
        """
        return document.written_tables(self)

    def to_markdown(self) -> str:
        """Write a summary for a CI job or an issue.

        Returns
        -------
        str
        """
        return write_as("markdown", document.describe(self))

    def to_json(self) -> str:
        """Write the attributes as JSON, with the layout's `version`.

        Returns
        -------
        str
        """
        content = {"version": LAYOUT, "alarms": sorted(self.alarms)}
        words = ("since", "reason", "baseline", "latest", "findings", "assumptions")
        content |= {name: getattr(self, name) for name in words}
        content |= {n: json_records(getattr(self, n)) for n in ("details", "versions", "changes")}
        return masked(json.dumps(content, indent=2, allow_nan=False)) + "\n"


def trend(
    history: str | os.PathLike[str],
    margin: ByCriterion = 0.0,
    *,
    model: SystemModel | None = None,
    criterion: str | None = None,
    measures: Collection[str] = (),
    by: str | None = None,
    max_missing: float | None = None,
    accept: Collection[str] = (),
    random_seed: int | np.random.Generator | None = None,
) -> Trend:
    """Fit the level over a history's versions, and raise any of four alarms.

    - "decay": the judges see a loss beyond the margin, against some version since the baseline.
    - "people_disagree": people's labels show a loss against the baseline, and the judges do not.
    - "judge_changed": answers that were judged before now score otherwise, or another judge has
      too few answers in common with the last.
    - "unwatched": the latest version cannot be compared with those before it.

    Their error rates are for a whole history that is looked at after every version.

    Parameters
    ----------
    history : History or path
    margin : float or mapping
        A loss that you can accept, in the judges' units, as for `gate`.
    model : SystemModel, optional
        Says what is asked, by `lower_is_better`, `threshold`, `repeats`, `failed_as` and `scale`.
    criterion : str, optional
        Watch only this one.
    measures : collection of str, optional
        As in `read_systems`.
    by : {"category"}, optional
        Watch each category for decay too, within the same error rate.
    max_missing, accept
        As in `gate`. A criterion that is accepted may be gone.
    random_seed : int or Generator, optional
        Seeds the draws. The alarm "decay" does not rest on any.

    Returns
    -------
    Trend

    Examples
    --------
    >>> watch = jb.trend(jb.History("history"), margin=0.02, random_seed=1)
    >>> summary = watch.to_markdown()
    """
    allowed = allowances(max_missing, accept)
    rng = generator(random_seed)
    past = watch.read(history, measures)
    criteria = watch.criteria_of(past, model, criterion)
    trends, notes = watch.fit_each(past, criteria, margin, by, allowed, rng)
    alarms = watch.alarms(past, trends, allowed, all_criteria=not criterion)
    return Trend(
        details=pd.DataFrame(alarms, columns=Alarm._fields),
        versions=pd.concat([fit.versions() for fit in trends]).merge(past.origins, how="left"),
        changes=pd.concat([fit.changes() for fit in trends], ignore_index=True),
        posterior=_posterior(trends, past.versions),
        findings=tuple(dict.fromkeys(text for fit in trends for text in fit.findings())),
        assumptions=(*notes, *past.notes),
        baseline=past.baseline,
        latest=past.versions[-1],
        history=os.fspath(history),
        by_criterion={fit.series.criterion: fit for fit in trends},
    )


def _posterior(trends: list[CriterionTrend], versions: list[str]) -> xr.DataTree:
    draws = {"level": [fit.level for fit in trends], "change": [fit.change for fit in trends]}
    if any(fit.people for fit in trends):
        draws["people_difference"] = [
            fit.people.difference if fit.people else fit.level * np.nan for fit in trends
        ]
    values = {name: np.stack(parts, axis=-1)[None] for name, parts in draws.items()}
    names = [fit.series.criterion for fit in trends]
    coords = xr.Dataset(coords={"version": labels(versions), "criterion": labels(names)})
    dims = dict.fromkeys(values, ("version", "criterion"))
    return xr.DataTree.from_dict({"posterior": sampled(values, dims, coords)})
