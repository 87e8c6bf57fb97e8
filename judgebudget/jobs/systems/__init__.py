"""How good each system is, and whether the new one is worse."""

from argparse import ArgumentParser

from judgebudget.jobs.protocol import Campaigns, Checks, Report, Terminal
from judgebudget.jobs.systems.options import add_options


class SystemsJob:
    """The parts of this job; see `protocol.Job`."""

    name = "systems"
    answer = "system_score"

    def add_options(self, command: ArgumentParser) -> None:
        """Add the model's flags to a command."""
        add_options(command)

    @property
    def terminal(self) -> Terminal:
        """The command line's part."""
        from judgebudget.jobs.systems import terminal

        return terminal

    @property
    def checks(self) -> Checks:
        """The diagnostics."""
        from judgebudget.jobs.systems import checks

        return checks

    @property
    def report(self) -> Report:
        """The report's sections."""
        from judgebudget.jobs.systems import report

        return report

    @property
    def campaigns(self) -> Campaigns:
        """The planners."""
        from judgebudget.jobs.systems import planning

        return planning.CAMPAIGNS
