"""The public readers: one path for files and DataFrames."""

from collections.abc import Collection, Mapping

import pandas as pd

from judgebudget.data.columns import Schema
from judgebudget.data.files import Source, open_table
from judgebudget.data.systems import tidy_systems
from judgebudget.data.text import item_covariate
from judgebudget.data.tidy import plain, tidy_comparisons, tidy_items, tidy_scores
from judgebudget.errors import warn


def read_scores(
    source: Source,
    *,
    scale: tuple[float, float] | None = None,
    failed: Collection[object] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read judges' scores, one to a row or with a column for each judge.

    Parameters
    ----------
    source : path or DataFrame
        CSV, TSV, JSON, JSON Lines, Parquet or Excel, gzipped or not. MT-Bench single-answer
        judgments and Inspect logs are recognised.
    scale : (float, float), optional
        The lowest and highest score. A score outside is an error that names its row.
    failed : collection, optional
        Values that mark a failed call, such as ``[-1]``. An empty score always does.
    columns : mapping, optional
        The package's name for a column to the table's, such as ``{"score": "stars"}``.
    encoding : str
        The text encoding of the file.
    decimal : {".", ","}, optional
        The decimal mark, needed only where a number such as 1,234 could be read two ways.

    Returns
    -------
    DataFrame
        Columns item, judge and score, then the table's others. Failed calls are left out, and
        ``attrs["failed"]`` counts them by judge.
    """
    table = open_table(source, Schema("scores", columns or {}), encoding, decimal)
    return plain(tidy_scores(table, scale, failed))


def read_systems(
    source: Source,
    *,
    failed: Collection[object] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read judges' scores of several systems' answers to the same prompts.

    Parameters
    ----------
    source : path or DataFrame
        A table with the columns system, prompt, judge and score, and optionally category, cluster,
        criterion and covariates.
    failed, columns, encoding, decimal
        As in `read_scores`.

    Returns
    -------
    DataFrame
        Failed calls are left out, and ``attrs["failed"]`` counts them by judge.
    """
    table = open_table(source, Schema("systems", columns or {}), encoding, decimal)
    return plain(tidy_systems(table, failed=failed))


def read_comparisons(
    source: Source,
    *,
    order_known: bool = True,
    failed: Collection[object] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read judges' verdicts on pairs.

    Parameters
    ----------
    source : path or DataFrame
        CSV, TSV, JSON, JSON Lines, Parquet or Excel, gzipped or not. Winner/loser tables, Chatbot
        Arena battles, and Arena-Hard, MT-Bench and AlpacaEval judgments are recognised.
    order_known : bool
        Whether the first column is the item that was shown first. If not, no position bias is
        estimated from these rows.
    failed, columns, encoding, decimal
        As in `read_scores`.

    Returns
    -------
    DataFrame
        Columns first, second, judge and winner; p_first if the table has probabilities; then the
        table's others. Failed calls are left out, and ``attrs["failed"]`` counts them by judge.
    """
    table = open_table(source, Schema("comparisons", columns or {}), encoding, decimal)
    frame = tidy_comparisons(table, order_known, failed)
    warn_if_sorted(frame)
    return plain(frame if "p_first" in table else frame.drop(columns="p_first"))


def warn_if_sorted(comparisons: pd.DataFrame) -> None:
    """Warn when one column holds every winner, which no order of showing would give."""
    if "request_id" in comparisons:  # A campaign chose the order itself.
        return
    p_first = comparisons["p_first"].to_numpy()
    if "order_known" in comparisons:
        p_first = p_first[comparisons["order_known"].to_numpy()]
    wins = {"first": (p_first > 0.5).sum(), "second": (p_first < 0.5).sum()}
    if min(wins.values()) == 0 and max(wins.values()) >= 5:
        warn(
            f"Every winner is in the {max(wins, key=lambda side: wins[side])} column, so the "
            "columns are probably not the order shown, and the wins will pass for position bias. "
            "Say so with read_comparisons(order_known=False) or BradleyTerry(position=False) "
            "(--no-position)."
        )


def read_items(
    source: Source,
    *,
    covariates: Collection[str] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read the items, one to a row.

    Parameters
    ----------
    source : path or DataFrame
        A table with a column item, and optionally text, prompt, form_of and covariates.
    covariates : collection of str, optional
        Columns to compute from the text: length, log_length, words, headers, list_items, bold.
        The models do this themselves for the covariates that they are given.
    columns, encoding, decimal
        As in `read_scores`.

    Returns
    -------
    DataFrame
        Column item, then the table's others.
    """
    items = tidy_items(open_table(source, Schema("items", columns or {}), encoding, decimal))
    return items.assign(**{name: item_covariate(items, name) for name in covariates})
