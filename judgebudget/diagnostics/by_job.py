"""Each job's own checks, which are a module that meets `JobChecks`."""

from collections.abc import Callable, Sequence
from typing import Protocol

import pandas as pd
import xarray as xr

from judgebudget.decisions.purpose import Purpose
from judgebudget.diagnostics import comparisons, scores, systems
from judgebudget.diagnostics.findings import Evidence, Finding
from judgebudget.models.fitted import FitContext
from judgebudget.posterior.read import job_of


class JobChecks(Protocol):
    """A job's own `CHECKS`, and what the shared checks and plots need from it."""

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

    def evidence(self, context: FitContext) -> Evidence:
        """Count the data by item and by judge."""

    def biases(self, posterior: xr.DataTree, ci_prob: float) -> tuple[pd.DataFrame, str]:
        """Return the judges' biases to plot, and their unit."""

    def decision_changes(
        self, laplace: xr.DataTree, nuts: xr.DataTree, mc_error: float, purpose: Purpose
    ) -> tuple[str, bool]:
        """Say whether two fits lead to different decisions."""


_CHECKS: dict[str, JobChecks] = {"comparisons": comparisons, "systems": systems, "scores": scores}


def checks_of(posterior: xr.DataTree) -> JobChecks:
    """Return the checks for a posterior's job."""
    return _CHECKS[job_of(posterior)]
