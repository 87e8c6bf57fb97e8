"""Whether a fit deserves belief."""

from judgebudget.diagnostics.audit import BiasAudit, audit_bias
from judgebudget.diagnostics.comparison import FitComparison, compare_fits
from judgebudget.diagnostics.table import diagnose

__all__ = ["BiasAudit", "FitComparison", "audit_bias", "compare_fits", "diagnose"]
