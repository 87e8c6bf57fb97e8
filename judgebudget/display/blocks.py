"""The pieces of a page: tables and figures."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from judgebudget.decisions.gate.views import Example
from judgebudget.display import style
from judgebudget.io.export import number, yes_no


@dataclass
class Section:
    """A heading and its blocks. A block is a dict whose `kind` the template knows."""

    title: str
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def text(self, text: str, kind: str = "text") -> None:
        """Add a paragraph: "text", the "lead", or a "warning"."""
        self.blocks.append({"kind": kind, "text": text})

    def table(
        self, frame: pd.DataFrame, most: int = 25, index: bool = True, figures: bool = False
    ) -> None:
        """Add a table's first rows; up to a thousand more are folded away.

        With `figures`, the columns hold numbers that are written out already.
        """
        written = set(frame.columns) if figures else ()
        frame = yes_no(frame).reset_index(drop=not index)
        numeric = [
            name in written or pd.api.types.is_numeric_dtype(column)
            for name, column in frame.items()
        ]
        shown = frame.head(most + 1000)
        columns = [
            number(column) if pd.api.types.is_numeric_dtype(column) else column.astype(str)
            for _, column in shown.items()
        ]
        rows = [list(zip(row, numeric)) for row in zip(*columns)]
        header = [
            (str(name) if figures else str(name).replace("_", " "), is_number)
            for name, is_number in zip(frame, numeric)
        ]
        parts = {"rows": rows[:most], "more": rows[most:], "cut": len(frame) - len(shown)}
        self.blocks.append({"kind": "table", "header": header, **parts})

    def examples(self, examples: Sequence[Example], total: int) -> None:
        """Add prompts with their answers side by side, of so many in all. The first are open."""
        self.blocks.append({"kind": "examples", "rows": examples, "cut": total - len(examples)})

    def figure(
        self, description: str, plot: Callable[..., Any], *arguments: Any, rows: int = 0
    ) -> None:
        """Add a plot as SVG. Its text stays text, so the browser's fonts draw every script."""
        figure = Figure(figsize=style.size(rows), layout="constrained")
        svg = io.BytesIO()
        with (
            matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings(
                "ignore", "Glyph .* missing|Matplotlib currently does not support"
            )
            plot(*arguments, ax=figure.add_subplot())
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        data = base64.b64encode(svg.getvalue()).decode()
        self.blocks.append({"kind": "figure", "text": description, "data": data})
