"""A document as one HTML page that needs no network, and in which users' text stays text."""

import base64
import io
import os
import re
import warnings
from pathlib import Path

import matplotlib
import matplotlib.figure
from jinja2 import Environment, PackageLoader

from judgebudget.errors import JudgeBudgetError
from judgebudget.masking import masked
from judgebudget.plots import style
from judgebudget.render.document import Chart, Document, Figure
from judgebudget.render.texts import as_html

_MISSING_GLYPH = "Glyph .* missing|Matplotlib currently does not support"
# A chart of ten inches is then as wide as the page.
_CHART_DPI = 100


def write(document: Document) -> str:
    """Return the page. The first block is its `Title`."""
    environment = Environment(
        loader=PackageLoader("judgebudget.render", "."), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("formats/page.html.jinja").render(
        title=document[0],
        blocks=[(type(block).__name__, block) for block in document[1:]],
        svg_of=_svg_of,
        png_of=_png_of,
        as_html=as_html,
    )
    return _without_keys(page)


def save(document: Document, path: str | os.PathLike[str]) -> Path:
    """Write the page to a file."""
    page = write(document)
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise JudgeBudgetError(f"Cannot write {path}: {error.strerror}.") from error
    return Path(path)


def _svg_of(figure: Figure) -> str:
    """Return SVG in base 64. Its text stays text, so the browser's fonts draw every script."""
    canvas = matplotlib.figure.Figure(figsize=style.size(figure.rows), layout="constrained")
    svg = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        figure.draw(ax=canvas.add_subplot())
        canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return base64.b64encode(svg.getvalue()).decode()


def _png_of(chart: Chart) -> str:
    """Return PNG in base 64. As SVG, thousands of draws would make a page of megabytes."""
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        chart.make().savefig(png, format="png", dpi=_CHART_DPI, metadata={"Software": None})
    return base64.b64encode(png.getvalue()).decode()


def _without_keys(page: str) -> str:
    """Mask all but the embedded images, whose letters could look like a key by chance."""
    parts = re.split(r'(src="data:image/[^"]*")', page)
    parts[::2] = map(masked, parts[::2])
    return "".join(parts)
