"""One self-contained HTML page for any job."""

from judgebudget.report.page import write_report

__all__ = ["write_report"]
