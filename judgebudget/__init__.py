"""Bayesian scores and rankings from LLM judges, and where the next dollar should go."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package and `--help` cost nothing.
_EXPORTS = {
    "acquisition": ["expected_recall", "next_pairs", "top_k", "win_rates"],
    "allocation": [
        "allocate",
        "budget_for_error",
        "compare_groups",
        "error_for_budget",
        "estimates",
        "group_means",
    ],
    "campaign": ["Campaign", "MinError", "TopK"],
    "data": ["read_comparisons", "read_items", "read_scores"],
    "diagnostics": ["audit_bias", "compare_fits", "diagnose"],
    "errors": ["JudgeBudgetError", "JudgeBudgetWarning"],
    "models": ["BradleyTerry", "Prior", "ScoreModel"],
    "posterior": ["assumptions", "load_posterior"],
    "report": ["write_report"],
}
_SUBMODULES = (*_EXPORTS, "datasets", "judges", "plots")
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOME)

if TYPE_CHECKING:
    from judgebudget import datasets as datasets
    from judgebudget import judges as judges
    from judgebudget import plots as plots
    from judgebudget.acquisition import expected_recall as expected_recall
    from judgebudget.acquisition import next_pairs as next_pairs
    from judgebudget.acquisition import top_k as top_k
    from judgebudget.acquisition import win_rates as win_rates
    from judgebudget.allocation import allocate as allocate
    from judgebudget.allocation import budget_for_error as budget_for_error
    from judgebudget.allocation import compare_groups as compare_groups
    from judgebudget.allocation import error_for_budget as error_for_budget
    from judgebudget.allocation import estimates as estimates
    from judgebudget.allocation import group_means as group_means
    from judgebudget.campaign import Campaign as Campaign
    from judgebudget.campaign import MinError as MinError
    from judgebudget.campaign import TopK as TopK
    from judgebudget.data import read_comparisons as read_comparisons
    from judgebudget.data import read_items as read_items
    from judgebudget.data import read_scores as read_scores
    from judgebudget.diagnostics import audit_bias as audit_bias
    from judgebudget.diagnostics import compare_fits as compare_fits
    from judgebudget.diagnostics import diagnose as diagnose
    from judgebudget.errors import JudgeBudgetError as JudgeBudgetError
    from judgebudget.errors import JudgeBudgetWarning as JudgeBudgetWarning
    from judgebudget.models import BradleyTerry as BradleyTerry
    from judgebudget.models import Prior as Prior
    from judgebudget.models import ScoreModel as ScoreModel
    from judgebudget.posterior import assumptions as assumptions
    from judgebudget.posterior import load_posterior as load_posterior
    from judgebudget.report import write_report as write_report


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOME:
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
