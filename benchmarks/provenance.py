"""What each result was measured on: the date, the machine, and the code that it ran."""

import ast
import hashlib
import inspect
import json
import os
import platform
import sys
from datetime import date
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RECORDS = ROOT / "benchmarks" / "results" / "measured_on"
_LIBRARIES = ("numpy", "scipy", "pandas", "pymc")
# The files of which a function has run in this process.
files_run = set()


def watch():
    """Note each function's file when it first runs, which costs nothing after that."""

    def started(code, _):
        # A module's and a class's own statements run on import, whether or not they are used.
        if code.co_flags & inspect.CO_NEWLOCALS and not code.co_name.startswith("<"):
            files_run.add(code.co_filename)
        return sys.monitoring.DISABLE

    tool, event = sys.monitoring.COVERAGE_ID, sys.monitoring.events.PY_START
    if sys.monitoring.get_tool(tool) is None:
        sys.monitoring.use_tool_id(tool, "benchmarks")
    sys.monitoring.register_callback(tool, event, started)
    sys.monitoring.set_events(tool, event)
    sys.monitoring.restart_events()
    files_run.clear()


def ran_the_whole_package():
    """Say so for a study that runs it in other processes, which are not watched."""
    files_run.update(map(str, (ROOT / "judgebudget").rglob("*.py")))


def fingerprint(path):
    """Return a code for a file, on which comments, docstrings and layout have no effect."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            node.body.pop(0)
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:8]


def record(study, seconds):
    ours = [Path(name).resolve() for name in files_run if name.endswith(".py")]
    ours = sorted(
        p for p in ours if any(p.is_relative_to(ROOT / f) for f in ("judgebudget", "benchmarks"))
    )
    content = {
        "date": str(date.today()),
        "seconds": round(seconds),
        "machine": f"{os.cpu_count()} cores, {platform.machine()}",
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        "code": {path.relative_to(ROOT).as_posix(): fingerprint(path) for path in ours},
    }
    RECORDS.mkdir(exist_ok=True)
    (RECORDS / f"{study}.json").write_text(json.dumps(content) + "\n")


def why_stale(study):
    """Say why a study must be run again; None if its result is of this code."""
    if not (path := RECORDS / f"{study}.json").exists():
        return "no record of its code"
    changed = [
        name
        for name, code in json.loads(path.read_text())["code"].items()
        if not (ROOT / name).exists() or fingerprint(ROOT / name) != code
    ]
    return f"{changed[0]} and {len(changed) - 1} more files have changed" if changed else None
