"""`Trend`, and its forms for people and programs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from judgebudget.decisions.gate import markdown
from judgebudget.decisions.gate.reasons import number
from judgebudget.decisions.gate.result import records
from judgebudget.decisions.trend.criterion import in_words
from judgebudget.io.checks import one_of
from judgebudget.io.export import printable
from judgebudget.masking import masked
from judgebudget.models.trend.model import LevelData

if TYPE_CHECKING:
    from judgebudget.models.trend.graph import Graph

# The version of the JSON's layout. Keys may be added within a version, and never change.
LAYOUT = 2
_MOST_VERSIONS, _MOST_CRITERIA = 12, 10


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
        `people_`, people's difference.
    changes : DataFrame
        The versions at which the level may have moved: `criterion`, `version`, `probability`, the
        `size` if it did with its `lower` and `upper` bound, and any `slice`.
    posterior : DataTree
        Draws of `level`, `change` and, with labels, `people_difference`, by version and criterion.
    findings : tuple of str
        How large a loss could still be hidden.
    assumptions : tuple of str
    baseline, latest : str
    """

    details: pd.DataFrame
    versions: pd.DataFrame
    changes: pd.DataFrame
    posterior: xr.DataTree
    findings: tuple[str, ...]
    assumptions: tuple[str, ...]
    baseline: str
    latest: str
    observed: Mapping[tuple[str, str], LevelData] = field(repr=False)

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

        names = self.versions["criterion"].unique().tolist()
        name = names[0] if criterion is None else one_of(criterion, "criterion", names)
        one_of(of, "series", [series for known, series in self.observed if known == name])
        return build(self.observed[name, of], self.versions["version"].unique().tolist())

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
        latest, baseline = printable(self.latest), printable(self.baseline)
        calm = f"No alarm: up to {latest}, no loss is shown since the baseline {baseline}."
        return [
            f"{row.said} It began with {printable(row.since)}. {row.to_do}"
            for row in self.details.itertuples()
        ] or [
            calm
            if latest != baseline
            else f"No alarm: the latest version, {latest}, is the baseline."
        ]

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
        tables = {}
        if len(self.changes):
            changes = self.changes[::-1].rename(columns={"size": "difference"})
            table = changes[["criterion", "slice", "version"]].assign(
                chance=changes["probability"].map("{:.0%}".format),
                size=changes.apply(in_words, axis=1),
            )
            tables["Where the level may have moved"] = table.loc[:, (table != "").any()]
        for name, rows in self.versions[::-1].groupby("criterion"):
            is_baseline = rows["version"] == self.baseline
            people = rows.filter(like="people_").rename(columns=lambda n: n.removeprefix("people_"))
            half = (rows["upper"] - rows["lower"]).median() / 2
            table = pd.DataFrame(
                {
                    "version": rows["version"],
                    "score": [number(score, half) for score in rows["score"]],
                    "difference, by the judges": rows.apply(in_words, axis=1).mask(
                        is_baseline, "baseline"
                    ),
                    "by people": people.apply(in_words, axis=1).mask(is_baseline, ""),
                    "labels": rows["labels"].map(lambda count: f"{count:,}" if count else ""),
                    "runs": rows["runs"].astype(str),
                    "alarm": rows["decay"].map({True: "decay", False: ""}),
                }
            )
            title = f"Versions on {name}" if name else "Versions"
            tables[f"{title} (90% intervals)"] = table.loc[:, (table != "").any()]
        return tables

    def to_markdown(self) -> str:
        """Write a summary for a CI job or an issue.

        Returns
        -------
        str
        """
        parts = [f"## {'🚨' if self.alarms else '✅'} Trend: {self.headline}"]
        parts += [markdown.escape(text, 1000) for text in (*self.paragraphs(), *self.findings)]
        for title, table in list(self.tables().items())[:_MOST_CRITERIA]:
            parts += [f"**{markdown.escape(title)}**", markdown.table(table, _MOST_VERSIONS)]
        return "\n\n".join([*parts, *markdown.listed(self.assumptions)]) + "\n"

    def to_json(self) -> str:
        """Write the attributes as JSON, with the layout's `version`.

        Returns
        -------
        str
        """
        content = {"version": LAYOUT, "alarms": sorted(self.alarms)}
        words = ("since", "reason", "baseline", "latest", "findings", "assumptions")
        content |= {name: getattr(self, name) for name in words}
        content |= {n: records(getattr(self, n)) for n in ("details", "versions", "changes")}
        return masked(json.dumps(content, indent=2, allow_nan=False)) + "\n"
