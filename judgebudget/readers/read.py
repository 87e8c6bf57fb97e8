"""The public readers: one path for files and DataFrames."""

from collections.abc import Collection, Mapping
from functools import partial

import pandas as pd

from judgebudget.errors import warn
from judgebudget.io.checks import names, one_of
from judgebudget.io.columns import Schema
from judgebudget.io.facts import set_facts
from judgebudget.io.files import Source, open_table
from judgebudget.io.instruments import refuse_opposite_directions
from judgebudget.io.measures import with_measures
from judgebudget.io.systems import by_scorer, tidy_systems
from judgebudget.io.table import Table
from judgebudget.io.text import item_covariate
from judgebudget.io.tidy import plain, tidy_comparisons, tidy_items, tidy_scores
from judgebudget.readers import joining


def read_scores(
    source: Source,
    *,
    scale: tuple[float, float] | None = None,
    failed: Collection[object] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    judges: Collection[str] = (),
    values: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Read judges' scores, one to a row or with a column for each judge.

    Parameters
    ----------
    source : path, DataFrame, or a list of them
        A path may be a folder. CSV, TSV, JSON, JSON Lines, Parquet or Excel, gzipped or not.
        The logs that `read_systems` takes are recognised.
    scale : (float, float), optional
        The lowest and highest score. A score outside is an error that names its row.
    failed : collection, optional
        Values that mark a failed call, such as ``[-1]``. An empty score always does.
    columns : mapping, optional
        The package's name for a column to the table's, such as ``{"score": "stars"}``. With
        "" for the table's, there is no such column.
    encoding : str
        The text encoding of the file.
    decimal : {".", ","}, optional
        The decimal mark, needed only where a number such as 1,234 could be read two ways.
    judges : collection of str, optional
        The judges to read: in a wide table, their columns. Without it, a warning says which
        columns were taken for judges.
    values : mapping, optional
        A number for each score that is a word, such as ``{"Good": 1, "Bad": 0}``.

    Returns
    -------
    DataFrame
        Columns item, judge and score, then the table's others. Failed calls are left out, and
        ``attrs["failed"]`` counts them by judge.

    Examples
    --------
    >>> jb.read_scores(pd.DataFrame({"id": ["x", "y"], "grader": "mini", "rating": [4, 2]}))
      item judge  score
    0    x  mini    4.0
    1    y  mini    2.0
    """
    tidy = partial(tidy_scores, scale=scale, failed=failed, values=values)
    schema = Schema("scores", columns or {}, names(judges))
    return plain(joining.read(source, schema, tidy, encoding, decimal))


def read_systems(
    source: Source,
    *,
    criterion: str | None = None,
    failed: Collection[object] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    judges: Collection[str] = (),
    values: Mapping[str, float] | None = None,
    measures: Collection[str] = (),
    versions: Collection[str] | None = None,
    criteria: Collection[str] = (),
) -> pd.DataFrame:
    """Read judges' scores of several systems' answers to the same prompts.

    Parameters
    ----------
    source : path, DataFrame, a list of them, or a mapping from a system's name to them
        A table with the columns system, prompt, judge and score, and any of the optional ones in
        docs/systems.md; or the logs in docs/formats.md. Several files, or a folder of them, are
        joined on system and prompt, and ``attrs["unmatched"]`` counts by judge the scores that met
        no other judge's. A label that carries a text or a sheet's code joins that answer under any
        name, and ``attrs["set_aside"]`` counts those whose answer is in none of the runs.
    criterion : str, optional
        Keep this one, and take rows that name none to be about it.
    failed, columns, encoding, decimal, values
        As in `read_scores`.
    judges, criteria : collection of str, optional
        The judges or the criteria to read: in a wide table, with a row for each answer, their
        columns.
    measures : collection of str, optional
        Any of "cost", "tokens" and "latency" that a log records, or a table's own columns of
        numbers. Each becomes a criterion, on which lower is better.
    versions : collection of str, optional
        Of a `History` among the sources, read only these, such as ``["baseline", "latest"]``.

    Returns
    -------
    DataFrame
        A failed call is a row with no score, and ``attrs["failed"]`` counts them by judge.

    Examples
    --------
    >>> run = pd.DataFrame({"prompt": ["q1"], "judge": ["mini"], "score": ["pass"]})
    >>> jb.read_systems({"old": run, "new": run.assign(score="fail")})
      system prompt judge  score
    0    old     q1  mini    1.0
    1    new     q1  mini    0.0
    """
    tidy = partial(tidy_systems, failed=failed, values=values)
    schema = Schema("systems", columns or {}, names(judges), names(criteria))
    versions = None if versions is None else names(versions)
    frame = plain(joining.read(source, schema, tidy, encoding, decimal, versions=versions))
    if measures or (criterion and criterion in {*frame.get("scorer", ())}):
        frame = by_scorer(frame)
    frame = of_criterion(with_measures(frame, measures), criterion)
    refuse_opposite_directions(frame)
    return frame


def of_criterion(frame: pd.DataFrame, criterion: str | None) -> pd.DataFrame:
    """Keep the rows of one criterion, if one is named, and those that name none."""
    if criterion is None:
        return frame
    named = frame.get("criterion", pd.Series(index=frame.index)).astype("str")
    known = list(named.dropna().unique())
    kept = named.isna() | (named == one_of(criterion, "criterion", known))
    frame = frame[kept].assign(criterion=criterion).reset_index(drop=True)
    set_facts(frame, criterion=criterion, criteria=known)
    return frame


def read_comparisons(
    source: Source,
    *,
    order_known: bool = True,
    failed: Collection[object] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    judges: Collection[str] = (),
    criteria: Collection[str] = (),
    values: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read judges' verdicts on pairs.

    Parameters
    ----------
    source : path, DataFrame, or a list of them
        A path may be a folder. CSV, TSV, JSON, JSON Lines, Parquet or Excel, gzipped or not.
        Winner/loser tables, Chatbot Arena battles, and Arena-Hard, MT-Bench and AlpacaEval
        judgments are recognised.
    order_known : bool
        Whether the first column is the item that was shown first. If not, no position bias is
        estimated from these rows.
    failed, columns, encoding, decimal
        As in `read_scores`.
    judges, criteria : collection of str, optional
        As in `read_systems`.
    values : mapping, optional
        What the winners' codes mean, such as ``{"1": "first", "2": "second", "3": "tie"}``.

    Returns
    -------
    DataFrame
        Columns first, second, judge and winner; p_first if the table has probabilities; then the
        table's others. Failed calls are left out, and ``attrs["failed"]`` counts them by judge.

    Examples
    --------
    >>> jb.read_comparisons(pd.DataFrame({"model_a": ["x"], "model_b": ["y"], "winner": ["b"]}))
      first second  judge  winner
    0     x      y  judge  second
    """
    stated: list[bool] = []

    def tidy(table: Table) -> pd.DataFrame:
        stated.append("p_first" in table)
        return tidy_comparisons(table, order_known, failed, values)

    schema = Schema("comparisons", columns or {}, names(judges), names(criteria))
    frame = joining.read(source, schema, tidy, encoding, decimal)
    warn_if_sorted(frame)
    return plain(frame if any(stated) else frame.drop(columns="p_first"))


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
    encoding: str = "utf-8-sig",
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

    Examples
    --------
    >>> jb.read_items(pd.DataFrame({"id": ["x"], "answer": ["Two words."]}), covariates=["words"])
      item        text  words
    0    x  Two words.    2.0
    """
    items = tidy_items(open_table(source, Schema("items", columns or {}), encoding, decimal))
    return items.assign(**{name: item_covariate(items, name) for name in covariates})
