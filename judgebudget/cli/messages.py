"""Lines for standard error."""

import sys


def say(kind: str, message: object) -> None:
    """Write one line to standard error."""
    text = "".join(c if c.isprintable() else " " for c in str(message))
    print(f"{kind}: {text}", file=sys.stderr)
