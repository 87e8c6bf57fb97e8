"""What a job is: all that shared code does differently for systems, scores and comparisons.

A job's parts are its modules of the same names, and mypy checks each against its protocol. They
load on first use, so that `--help` imports no numerical library, and a gate no matplotlib.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from judgebudget.display.blocks import Section
    from judgebudget.io.table import Table
    from judgebudget.jobs.audits import JudgeAudit
    from judgebudget.jobs.findings import Evidence, Finding
    from judgebudget.models.base import Model
    from judgebudget.models.fitted import FitContext
    from judgebudget.planning.planner import Planner


class Job(Protocol):
    """One kind of question. `answer` names the posterior variable that answers it."""

    name: str
    answer: str

    def add_options(self, command: ArgumentParser) -> None:
        """Add the model's flags to a command."""

    @property
    def terminal(self) -> Terminal:
        """The command line's part."""

    @property
    def checks(self) -> Checks:
        """The diagnostics."""

    @property
    def report(self) -> Report:
        """The report's sections."""

    @property
    def campaigns(self) -> Campaigns:
        """The planners."""


class Terminal(Protocol):
    """From flags to a fit, and from a fit to print."""

    @property
    def MODEL(self) -> type[Model]:
        """The model's class."""

    def recognises(self, table: Table) -> bool:
        """Tell whether a table that has this job's columns is meant for it."""

    def settings(self, options: Namespace) -> dict[str, Any]:
        """Return the model's arguments that the flags give."""

    def read(self, options: Namespace) -> tuple[pd.DataFrame, Any]:
        """Return the table that the flags name, and the items or None."""

    def print_answer(self, posterior: xr.DataTree, answer: pd.DataFrame, k: int | None) -> None:
        """Print the answer, with the judges and the assumptions."""

    def to_ask(
        self,
        options: Namespace,
        posterior: xr.DataTree,
        count: int,
        between: Sequence[str] | None,
        wanted: Collection[str],
    ) -> pd.DataFrame:
        """Return what to ask next: about the systems `between`, on the criteria `wanted`."""


class Plan(NamedTuple):
    """What the user means to do with a fit: the size of the top, the prices, a further budget.

    `by` names groups of items that each have a top of their own, or gives each item's group.
    """

    k: int | None = None
    costs: Mapping[str, float] | None = None
    budget: float | None = None
    by: Any = None


class Checks(Protocol):
    """The job's own `CHECKS`, and what the shared checks and plots need from it."""

    @property
    def CHECKS(self) -> Sequence[Callable[[FitContext], Finding]]:
        """Each gives a row of `diagnose`, under the function's name."""

    @property
    def CALIBRATION_AXES(self) -> tuple[str, str]:
        """What `calibration` predicts, and what it observes."""

    def calibration(self, context: FitContext) -> pd.DataFrame:
        """Return the columns predicted, observed and count."""

    def predictive_tests(self, context: FitContext) -> dict[str, float]:
        """Return the advice for each kind of misfit, with its posterior predictive p-value."""

    def audit(self, posterior: xr.DataTree) -> JudgeAudit:
        """Set the judges beside the reference, or say why that cannot be done."""

    def evidence(self, context: FitContext) -> Evidence:
        """Count the data by item and by judge."""

    def biases(self, posterior: xr.DataTree, ci_prob: float) -> tuple[pd.DataFrame, str]:
        """Return the judges' biases to plot, and their unit."""

    def decision_changes(
        self, laplace: xr.DataTree, nuts: xr.DataTree, mc_error: float, plan: Plan
    ) -> tuple[str, bool]:
        """Say whether two fits lead to different decisions."""


class Report(Protocol):
    """The part of the HTML page that answers the question."""

    def sections(self, posterior: xr.DataTree, plan: Plan) -> tuple[str, list[Section]]:
        """Return the title and the first sections."""


class Campaigns(NamedTuple):
    """The model, the reader of earlier data, and the keys that a campaign's file must give.

    `planners` has an entry for each policy class and for what is shown, "items" or "answers".
    """

    model: type[Model]
    read: Callable[..., pd.DataFrame]
    planners: Mapping[tuple[type, str], type[Planner]]
    required: tuple[str, ...] = ()
