"""The formats of a document. Each is a module with ``write(document) -> str``.

`text` is for the terminal, and `html` for --report. Each one in `FILE_FORMATS` is a flag of the
commands `gate` and `trend`.
"""

from importlib import import_module
from typing import Any

# A format's module, and what its flag writes. Modules load on use, so that --help stays quick.
FILE_FORMATS = {"markdown": "a comment for a pull request, or a job's summary"}


def write_as(name: str, document: Any) -> str:
    """Write a document in the named format."""
    return import_module(f"{__name__}.{name}").write(document)
