"""Plots in matplotlib. Each takes ``ax=`` and returns it."""

from judgebudget.plots.answers import plot_estimates, plot_leaderboard, plot_rank_probabilities
from judgebudget.plots.checks import plot_calibration, plot_fit_comparison
from judgebudget.plots.history import plot_trend
from judgebudget.plots.judges import plot_biases, plot_noise, plot_panel
from judgebudget.plots.spending import plot_allocation, plot_progress

__all__ = [
    "plot_allocation",
    "plot_biases",
    "plot_calibration",
    "plot_estimates",
    "plot_fit_comparison",
    "plot_leaderboard",
    "plot_noise",
    "plot_panel",
    "plot_progress",
    "plot_rank_probabilities",
    "plot_trend",
]
