"""Each item's score, and where further calls should go."""

from argparse import ArgumentParser

from judgebudget.jobs.protocol import Campaigns, Checks, Report, Terminal
from judgebudget.jobs.scores.options import add_options


class ScoresJob:
    """The parts of this job; see `protocol.Job`."""

    name = "scores"
    answer = "score"

    def add_options(self, command: ArgumentParser) -> None:
        """Add the model's flags to a command."""
        add_options(command)

    @property
    def terminal(self) -> Terminal:
        """The command line's part."""
        from judgebudget.jobs.scores import terminal

        return terminal

    @property
    def checks(self) -> Checks:
        """The diagnostics."""
        from judgebudget.jobs.scores import checks

        return checks

    @property
    def report(self) -> Report:
        """The report's sections."""
        from judgebudget.jobs.scores import report

        return report

    @property
    def campaigns(self) -> Campaigns:
        """The planners."""
        from judgebudget.jobs.scores import planning

        return planning.CAMPAIGNS
