"""A raw table that knows where its rows came from, and reads its cells."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from judgebudget.errors import JudgeBudgetError

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{}]\d{{3}})+"

_GRADES = dict.fromkeys(("pass", "passed", "yes", "true", "correct"), 1.0)
_GRADES |= dict.fromkeys(("fail", "failed", "no", "false", "incorrect"), 0.0)


def grade(word: object) -> float:
    """Return 1 for a word that means pass, 0 for one that means fail, and NaN for any other."""
    return _GRADES.get(str(word).strip().casefold(), np.nan)


def _not_a_number(words: pd.Series, column: str) -> tuple[str, list[str]]:
    """Say what is wrong with a cell, and which flag would read a few words as scores."""
    if column != "score" or not 0 < len(words) <= 8 or not words.str.contains(r"^\D{1,30}$").all():
        return "is not a number", []
    flags = ["--map", *(f"{word}=NUMBER" for word in words)]
    return f"is not a number; give each word one with values= ({shlex.join(flags)})", flags


@dataclass(frozen=True)
class Table:
    """Cells as they were found. The frame's index counts data rows from 0.

    Attributes
    ----------
    name : str
        What to call the table in a message: its file's name.
    first_line : int or None
        The line of the file that holds row 0.
    semicolons, decimal
        What is known of the decimal mark: files with semicolons usually have a comma.
    notes : tuple of str
        What was assumed in reading the cells.
    settings : mapping or None
        Of a tool's log, the settings of its run. None for any other table.
    wide : tuple or None
        Of a table with a column for each "judge" or "criterion": which of them, and those columns.
    given_name, folder : str
        The system's name that the user gave to the file, if any, and the folder that it lies in.
    """

    frame: pd.DataFrame
    name: str = "the table"
    first_line: int | None = None
    semicolons: bool = False
    decimal: str | None = None
    notes: tuple[str, ...] = ()
    settings: Mapping[str, Any] | None = None
    wide: tuple[str, Mapping[str, str]] | None = None
    given_name: str | None = None
    folder: str = ""

    @property
    def is_log(self) -> bool:
        """Whether a converter made the table from a tool's log."""
        return self.settings is not None

    def __contains__(self, column: str) -> bool:
        return column in self._names

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.frame.columns.tolist())

    def with_frame(self, frame: pd.DataFrame) -> "Table":
        """Return the same source with other cells."""
        return replace(self, frame=frame)

    def refuse(self, bad: np.ndarray, column: str, problem: str, flags: Iterable[str] = ()) -> None:
        """Raise an error that names the first of the `bad` rows, if there is one."""
        if not bad.any():
            return
        position = int(np.argmax(bad))
        row = int(self.frame.index[position])
        line = f" (line {row + self.first_line})" if self.first_line else ""
        value = str(self.frame[column].iloc[position])[:80]
        if self.wide and column in ("score", "winner") and self.wide[0] in self:
            column = self.frame[self.wide[0]].iloc[position]
        others = f" {bad.sum() - 1:,} more rows are like it." if bad.sum() > 1 else ""
        raise JudgeBudgetError(
            f"In {self.name}, row {row + 1}{line}: {column} {value!r} {problem}.{others}", flags
        )

    def labels(self, column: str) -> pd.Categorical:
        """Read a column as text without the space around it; an empty cell is missing."""
        if column not in self._labels:
            self._labels[column] = self._factorized(column)
        return self._labels[column]

    @cached_property
    def _labels(self) -> dict[str, pd.Categorical]:
        return {}

    def _factorized(self, column: str) -> pd.Categorical:
        try:
            codes, uniques = pd.factorize(self.frame[column])
        except TypeError:
            codes, uniques = pd.factorize(self.frame[column].astype(str))
        text = pd.Index([str(value).strip() or None for value in uniques.tolist()], dtype="str")
        merged, names = pd.factorize(text)
        if len(names) < len(text):
            codes = np.append(merged, -1)[codes]
        return pd.Categorical.from_codes(codes, names, validate=False)

    def is_empty(self, column: str) -> np.ndarray:
        """Mark the cells that hold nothing, or a word for that such as n/a."""
        labels = self.labels(column)
        return np.append(labels.categories.str.lower().isin(_MISSING), True)[labels.codes]

    def ids(self, column: str) -> pd.Categorical:
        """Read a column of ids, none of which may be empty."""
        labels = self.labels(column)
        self.refuse(labels.codes < 0, column, "is empty")
        return labels

    def names(self, column: str, are_ids: bool = False) -> pd.Categorical:
        """Read names, of which those that differ only in case, Unicode form or a full stop are one.

        The commonest spelling stands for them. In ids, case and full stops count.
        """
        labels = self.labels(column)
        plain = labels.categories.str.normalize("NFKC")
        if not are_ids:
            plain = plain.str.casefold().str.rstrip(".")
        if plain.is_unique:
            return labels
        commonest = pd.Series(labels.value_counts().to_numpy(), labels.categories).groupby(plain)
        return pd.Categorical(labels.map(commonest.transform("idxmax"), na_action="ignore"))

    def numbers(self, column: str) -> np.ndarray:
        """Read a column of finite numbers; an empty cell is NaN."""
        cells = self.frame[column]
        if pd.api.types.is_numeric_dtype(cells):
            values = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            labels = self.labels(column)
            text = pd.Series(labels.categories).str.replace("−", "-")
            text = text.str.replace("(?<=\\d)[ \u00a0\u202f'’](\\d{3})", r"\1", regex=True)
            text = self._with_points(text, labels.codes, column)
            parsed = pd.to_numeric(text, errors="coerce").notna()
            bad = ~parsed & ~text.str.lower().isin(_MISSING)
            self.refuse(
                np.append(bad, False)[labels.codes], column, *_not_a_number(text[bad], column)
            )
            values = np.append(text.where(parsed).astype(float), np.nan)[labels.codes]
        self.refuse(np.isinf(values), column, "is not finite")
        return values

    def grades(self, column: str) -> np.ndarray:
        """Read a column of scores, in which words such as pass and fail are 1 and 0.

        Other numbers may not stand among such words from the same judge on the same criterion.
        """
        if pd.api.types.is_numeric_dtype(self.frame[column]):
            return self.numbers(column)
        labels = self.labels(column)
        words = np.array([*map(grade, labels.categories), np.nan])[labels.codes]
        if np.isnan(words).all():
            return self.numbers(column)
        cells = self.frame[column].astype(object).where(np.isnan(words))
        numbers_only = self.frame.assign(**{column: cells})
        rest = self.with_frame(numbers_only).numbers(column)
        groups = [self.labels(name).codes for name in ("judge", "criterion") if name in self]
        worded = (
            pd.Series(~np.isnan(words)).groupby(groups or np.zeros(len(words))).transform("any")
        )
        self.refuse(
            ((rest < 0) | (rest > 1)) & worded.to_numpy(),
            column,
            "is among words for pass and fail, which are 1 and 0",
        )
        return np.where(np.isnan(words), rest, words)

    def _with_points(self, text: pd.Series, codes: np.ndarray, column: str) -> pd.Series:
        """Rewrite numbers with a decimal point, refusing those that could be read two ways."""
        decimal = self.decimal
        if decimal is None:
            has = {mark: text.str.contains(mark, regex=False) for mark in ".,"}
            unsure = {mark: text.str.fullmatch(_GROUPED.format(mark)) for mark in ".,"}
            certain = [m for m in ".," if (text.str.fullmatch(rf".*[{m}]\d+") & ~unsure[m]).any()]
            usual, other = ",." if self.semicolons else ".,"
            if len(certain) == 2 and not (unsure["."] | unsure[","]).any():
                return text.str.replace(",", ".")
            if len(certain) != 1 and has[other].any():
                self.refuse(
                    np.append(unsure[other] | unsure[usual], False)[codes],
                    column,
                    "could hold a decimal or a thousands mark: pass decimal='.' or ',' (--decimal)",
                )
            decimal = certain[0] if len(certain) == 1 else usual
        thousands = "," if decimal == "." else "."
        grouped = text.str.fullmatch(_GROUPED.format(thousands) + rf"(?:[{decimal}]\d*)?")
        return text.mask(grouped, text.str.replace(thousands, "")).str.replace(decimal, ".")

    def extra(self, column: str) -> pd.Series | np.ndarray:
        """Read a column of the user's own: as numbers if nothing is lost by that, else as it is."""
        cells = self.frame[column]
        if not (pd.api.types.is_string_dtype(cells) or cells.dtype == object):
            return cells
        if cells.dtype == object and cells.map(type).isin([list, tuple, np.ndarray]).all():
            return cells.map(lambda cell: cell.tolist() if isinstance(cell, np.ndarray) else cell)
        names = self.labels(column).categories
        if names.str.fullmatch(r"0\d+|\d{16,}").any():
            return cells
        try:
            values = self.numbers(column)
        except JudgeBudgetError:
            # Text stays text, but numbers that could be read two ways must not be read later.
            if names.str.fullmatch(r"[+-]?\d+|" + _GROUPED.format(".,")).all():
                raise
            return cells
        return values.astype(np.int64) if (values == np.round(values)).all() else values


def filled(frame: pd.DataFrame, column: str) -> pd.Series:
    """Return a column of texts, with "" where a cell is empty or the column is missing."""
    if column not in frame:
        return pd.Series("", frame.index, "str")
    return frame[column].astype("str").fillna("")
