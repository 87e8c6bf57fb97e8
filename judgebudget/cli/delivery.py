"""How `gate` and `trend` hand over a result: as files, and then in the terminal."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from judgebudget.cli import labelling, outputs
from judgebudget.io.export import export
from judgebudget.render.document import Document
from judgebudget.render.formats.text import show


def deliver(
    options: Namespace,
    document: Document,
    for_programs: Mapping[Path, str],
    sheet: pd.DataFrame | None,
    files: Sequence[Path | None],
) -> None:
    """Write the document, the texts `for_programs` and any sheet. `files` are all the outputs."""
    # A reader who closes the pipe early must not turn a failed gate or an alarm into a pass.
    with suppress(BrokenPipeError):
        outputs.write_document(options, document, for_programs)
        if sheet is not None and options.plan_csv:
            export(sheet, options.plan_csv)
        with outputs.readable(*files):
            show(*document)
            labelling.print_sheet(options, sheet)
