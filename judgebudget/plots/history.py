"""A history's versions against its baseline."""

from matplotlib.axes import Axes

from judgebudget.decisions.trend.result import Trend
from judgebudget.display import style
from judgebudget.display.trend_plot import draw_trend
from judgebudget.io.checks import one_of


def plot_trend(watch: Trend, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each version's difference from the baseline, as the judges and as people see it.

    Parameters
    ----------
    watch : Trend
        The result of `trend`.
    criterion : str, optional
        The default is the first with an alarm, or else the first.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    names = watch.criteria
    ax = style.axes(ax)
    draw_trend(
        watch, names[0] if criterion is None else one_of(criterion, "criterion", names), ax=ax
    )
    return ax
