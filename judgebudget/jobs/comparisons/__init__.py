"""The top k from verdicts on pairs."""

from argparse import ArgumentParser

from judgebudget.jobs.comparisons.options import add_options
from judgebudget.jobs.protocol import Campaigns, Checks, Report, Terminal


class ComparisonsJob:
    """The parts of this job; see `protocol.Job`."""

    name = "comparisons"
    answer = "quality"

    def add_options(self, command: ArgumentParser) -> None:
        """Add the model's flags to a command."""
        add_options(command)

    @property
    def terminal(self) -> Terminal:
        """The command line's part."""
        from judgebudget.jobs.comparisons import terminal

        return terminal

    @property
    def checks(self) -> Checks:
        """The diagnostics."""
        from judgebudget.jobs.comparisons import checks

        return checks

    @property
    def report(self) -> Report:
        """The report's sections."""
        from judgebudget.jobs.comparisons import report

        return report

    @property
    def campaigns(self) -> Campaigns:
        """The planners."""
        from judgebudget.jobs.comparisons import planning

        return planning.CAMPAIGNS
