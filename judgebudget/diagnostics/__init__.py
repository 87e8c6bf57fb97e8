"""Whether a fit deserves belief."""

from judgebudget.diagnostics.comparison import FitComparison, compare_fits
from judgebudget.diagnostics.table import diagnose

__all__ = ["FitComparison", "compare_fits", "diagnose"]
