"""The jobs that the package does. Nothing of a job is imported until it is used."""

from importlib import import_module
from typing import Any, NamedTuple


class Job(NamedTuple):
    """A job's name, which is its folder in `judgebudget.jobs`, and its main variable."""

    name: str
    answer: str

    def part(self, module: str) -> Any:
        """Return one of the job's modules: arguments, command, checks, report or planning."""
        return import_module(f"judgebudget.jobs.{self.name}.{module}")


# A table is offered to the jobs in this order, so the one that asks least of it comes last.
JOBS = {
    job.name: job
    for job in (
        Job("comparisons", "quality"),
        Job("systems", "system_score"),
        Job("scores", "score"),
    )
}
