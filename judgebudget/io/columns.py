"""Find columns under the names that people give them."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from judgebudget.errors import JudgeBudgetError, NotATableError, listing
from judgebudget.io.checks import within_limit

_ITEM = ("item", "item_id", "id", "sample_id", "answer_id", "model", "name", "system")
_JUDGE = ("judge", "annotator", "rater", "grader", "evaluator", "judge_model", "reviewer")
_SYSTEM = ("system", "model", "model_name", "system_id")
_PROMPT = ("prompt", "prompt_id", "question_id", "question")
_SCORE = ("score", "rating", "grade", "value")
_TEXT = ("text", "answer", "response", "output")
ONE_TO_A_ROW = "Give each score or verdict a row of its own."
_LIKE_AN_ID = "(^|_)id$|idx|index|input|query|case|task|name"
_LOOKS = {
    "prompt": _LIKE_AN_ID,
    "item": _LIKE_AN_ID,
    "first": "(^|_)(a|1|first|left)$|[a-z]1$",
    "second": "(^|_)(b|2|second|right)$|[a-z]2$",
}
# In a wide table, these come from the columns of the judges or the criteria.
_VALUES = ("score", "winner", "p_first")
_NOT_A_WORD = re.compile(r"[\W_]+")
# Names that could mean anything, so that their use is always stated.
_VAGUE = ("value", "name", "result")

ALIASES: dict[str, dict[str, tuple[str, ...]]] = {
    "scores": {"item": _ITEM, "judge": _JUDGE, "score": _SCORE},
    "systems": {
        "system": _SYSTEM,
        "prompt": _PROMPT,
        "judge": _JUDGE,
        "score": _SCORE,
        **{name: (name,) for name in ("item", "category", "cluster", "criterion", "weight")},
        **{name: (name,) for name in ("trial", "same_answer", "text", "prompt_text", "chance")},
        **{name: (name,) for name in ("rater", "judge_version", "context", "reason")},
        **{name: (name,) for name in ("answer_code", "score_scale")},
    },
    "system answers": {"system": _SYSTEM, "prompt": _PROMPT, "text": _TEXT}
    | {
        name: (name,)
        for name in (
            "item",
            "prompt_text",
            "category",
            "cluster",
            "reference_answer",
            "weight",
            "same_answer",
            "context",
        )
    },
    "comparisons": {
        "first": ("first", "model_a", "left", "item_a", "model_1", "item_1", "a"),
        "second": ("second", "model_b", "right", "item_b", "model_2", "item_2", "b"),
        "judge": _JUDGE,
        "winner": ("winner", "verdict", "choice", "outcome", "result"),
        "loser": ("loser",),
        "winner_model_a": ("winner_model_a",),
        "p_first": ("p_first",),
        "weight": ("weight",),
        "prompt": ("prompt", "prompt_id", "question_id"),
        **{name: (name,) for name in ("order_known", "category", "criterion")},
    },
    "requests": {name: (name,) for name in ("first", "second", "winner")},
    "items": {
        "item": _ITEM,
        "text": _TEXT,
        "prompt": ("prompt", "question", "instruction"),
        "form_of": ("form_of",),
        "reference_answer": ("reference_answer",),
    },
    "answers": {
        name: (name,)
        for name in (
            *("request_id", "item", "first", "second", "judge", "winner", "p_first", "score"),
            *("system", "prompt", "check"),
            *("cost", "error", "failed", "raw", "input_tokens", "output_tokens"),
        )
    },
}
# Any one of these sets of columns makes a table usable.
REQUIRED: dict[str, list[set[str]]] = {
    "scores": [{"item"}],
    "comparisons": [{"first", "second"}, {"winner", "loser"}],
    "systems": [{"prompt"}, {"item", "score"}],
    "system answers": [{"prompt"}],
    "requests": [{"first", "second"}],
    "items": [{"item"}],
    "answers": [{"request_id"}],
}


@lru_cache(4096, typed=True)
def key(name: object) -> str:
    """Reduce a column name or a label to lower-case words joined by underscores."""
    return _NOT_A_WORD.sub("_", str(name).casefold()).strip("_")


def _letters(name: object) -> str:
    return key(name).replace("_", "")


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table, with the user's own mapping.

    A name that is mapped to "" has no column. `judges` and `criteria` may each have one.
    """

    kind: str
    mapping: Mapping[str, str] = field(default_factory=dict)
    judges: Collection[str] = ()
    criteria: Collection[str] = ()

    def __post_init__(self) -> None:
        unknown = set(self.mapping) - set(ALIASES[self.kind])
        if unknown:
            raise JudgeBudgetError(
                f"columns maps {listing(unknown)}; its keys are the package's names "
                f"({listing(ALIASES[self.kind], 20)}) and its values the table's."
            )
        named = [key(name) for name in (*self.mapping.values(), *self.criteria) if name]
        if len(set(named)) < len(named):
            raise JudgeBudgetError(f"The column {max(named, key=named.count)!r} is named twice.")

    def wide(self, header: Iterable[object]) -> tuple[str, dict[str, str]] | None:
        """Return "judge" or "criterion", and each one's column, if the header has such."""
        columns = {_letters(name): str(name).strip() for name in header}
        criteria, judges = (
            {name: columns[_letters(name)] for name in names if _letters(name) in columns}
            for names in (self.criteria, self.judges)
        )
        of_judge = [self.mapping["judge"]] if "judge" in self.mapping else _JUDGE
        if any(_letters(name) in columns for name in of_judge):
            judges = {}
        if criteria and judges:
            raise JudgeBudgetError("A cell cannot be under both a judge's and a criterion's name.")
        if criteria:
            return "criterion", criteria
        return ("judge", judges) if judges else None

    def of(self, header: Iterable[object]) -> "Schema":
        """Return the schema for this header. A sheet of ours has our names, not the user's."""
        is_sheet = self.mapping and self.kind == "systems" and "answer_code" in map(key, header)
        return Schema(self.kind) if is_sheet else self

    def find(self, header: Iterable[object]) -> dict[str, int]:
        """Return the position of each known column in a header."""
        header = list(header)
        wide = (self.wide(header) or ("", {}))[1].values()
        keys = ["-" if str(name).strip() in wide else _letters(name) for name in header]
        mapped = {_letters(name) for name in self.mapping.values()}
        positions: dict[str, int] = {}
        for name, aliases in ALIASES[self.kind].items():
            if self.mapping.get(name) == "" or (
                wide and name in _VALUES and name not in self.mapping
            ):
                continue
            for alias in (self.mapping[name],) if name in self.mapping else aliases:
                letters = _letters(alias)
                taken = letters in mapped or (
                    letters == "rater" and positions.get("judge") == _at(keys, letters)
                )
                if letters in keys and (name in self.mapping or not taken):
                    positions[name] = keys.index(letters)
                    break
        return positions

    def accepts(self, positions: Iterable[str]) -> bool:
        """Tell whether these columns are enough."""
        return any(needed | self._named <= set(positions) for needed in REQUIRED[self.kind])

    @property
    def _named(self) -> set[str]:
        return {name for name, column in self.mapping.items() if column}

    def doubts(self, header: list[object], where: str) -> tuple[str, ...]:
        """State which columns were taken for what, if another reading was open."""
        positions = self.find(header)
        keys = [key(name) for name in header]
        free = {key for at, key in enumerate(keys) if at not in positions.values()}
        guessed = {
            name: at
            for name, at in positions.items()
            if name not in self.mapping and keys[at] != name
        }
        doubtful = any(
            keys[at] in _VAGUE or free & {*ALIASES[self.kind][name]} for name, at in guessed.items()
        )
        if not doubtful:
            return ()
        read = ", ".join(f"{listing([header[at]])} as {name}" for name, at in guessed.items())
        return (f"Read {read} in {where}. If that is wrong, say so with columns= (--column).",)

    def rename(self, header: list[object], where: str) -> list[str]:
        """Return the header with the package's names, or say what is missing."""
        within_limit("columns", len(header), ONE_TO_A_ROW)
        positions = self.find(header)
        if not self.accepts(positions):
            lacking = (REQUIRED[self.kind][0] | self._named) - set(positions)
            free = [name for at, name in enumerate(header) if at not in positions.values()]
            flags = ["--column", *(f"{n}={_likely(free, n)}" for n in sorted(lacking))]
            raise NotATableError(
                f"No column {listing(sorted(self.mapping.get(n, n) for n in lacking))} in {where}, "
                f"which has {listing(header, 12)}. Name it with columns= ({shlex.join(flags)}).",
                [] if lacking & self._named else flags,
            )
        names = [str(name).strip() for name in header]
        keys = [key(name) for name in header]
        names = [f"{n}_unused" if self.mapping.get(n) == "" else n for n in names]
        for name, position in positions.items():
            if keys.count(keys[position]) > 1:
                raise JudgeBudgetError(f"Column {names[position]!r} appears twice in {where}.")
            names = [f"{other}_unused" if other == name else other for other in names]
            names[position] = name
        twice = {name for name in names if name and names.count(name) > 1}
        if twice:
            raise JudgeBudgetError(f"Column {listing(twice)} appears twice in {where}.")
        return names


def _at(keys: list[str], letters: str) -> int:
    return keys.index(letters) if letters in keys else -1


def _likely(header: Iterable[object], name: str) -> str:
    """Return the column that most looks like the package's `name`, for an error's advice."""
    pattern = _LOOKS.get(name, name)
    return next((str(n) for n in header if re.search(pattern, key(n))), "YOURS")


def find_column(header: Iterable[str], name: str) -> str | None:
    """Return the column called `name`, regardless of case and spaces."""
    return next((column for column in header if key(column) == key(name)), None)
