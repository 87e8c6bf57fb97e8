"""The jobs that the package does. `protocol.py` says what a job is."""

from typing import Any

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.jobs.comparisons import ComparisonsJob
from judgebudget.jobs.protocol import Job
from judgebudget.jobs.scores import ScoresJob
from judgebudget.jobs.systems import SystemsJob

# A table is offered to the jobs in this order, so the one that asks least of it comes last.
_JOBS: tuple[Job, ...] = (ComparisonsJob(), SystemsJob(), ScoresJob())
JOBS = {job.name: job for job in _JOBS}


def job_of(posterior: Any) -> Job:
    """Return the job that a posterior is about, by the variable that holds its answer."""
    from judgebudget.posterior.read import group

    variables = group(posterior, "posterior").data_vars
    if found := [job for job in _JOBS if job.answer in variables]:
        return found[0]
    wanted = " or ".join(repr(job.answer) for job in _JOBS)
    raise JudgeBudgetError(
        f"The posterior has no variable {wanted}, only {listing(variables, 12)}."
    )
