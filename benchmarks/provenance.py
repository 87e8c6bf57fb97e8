"""What each result was measured on: the date, the machine, and the code that it ran."""

import ast
import atexit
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
# The file and the name of each function that has run in this process. ALL stands for any name.
functions_run = set()
ALL = "*"


def watch():
    """Note each function when it first runs, which costs nothing after that."""

    def started(code, _):
        # A module's and a class's own statements run on import, whether or not they are used.
        if code.co_flags & inspect.CO_NEWLOCALS and not code.co_name.startswith("<"):
            functions_run.add((code.co_filename, code.co_qualname.partition(".<locals>")[0]))
        return sys.monitoring.DISABLE

    tool, event = sys.monitoring.COVERAGE_ID, sys.monitoring.events.PY_START
    if sys.monitoring.get_tool(tool) is None:
        sys.monitoring.use_tool_id(tool, "benchmarks")
    sys.monitoring.register_callback(tool, event, started)
    sys.monitoring.set_events(tool, event)
    sys.monitoring.restart_events()
    atexit.register(sys.monitoring.set_events, tool, 0)
    functions_run.clear()


def ran_the_whole_package():
    """Say so for a study that runs it in other processes, which are not watched."""
    functions_run.update((str(path), ALL) for path in (ROOT / "judgebudget").rglob("*.py"))


def _drop_what_did_not_run(parent, names, prefix=""):
    kept = []
    for node in parent.body:
        if isinstance(node, ast.ClassDef):
            _drop_what_did_not_run(node, names, f"{prefix}{node.name}.")
        is_idle = isinstance(node, ast.FunctionDef) and not {ALL, prefix + node.name} & {*names}
        if not (is_idle or isinstance(node, ast.Import | ast.ImportFrom)):
            kept.append(node)
    parent.body = kept


def fingerprint(path, names):
    """Return a code for a file's constants and these functions, without comments or layout."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        can_have_docstring = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if can_have_docstring and ast.get_docstring(node):
            node.body.pop(0)
    _drop_what_did_not_run(tree, names)
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:8]


def record(study, seconds):
    ran = {}
    for file, name in sorted(functions_run):
        path = Path(file).resolve()
        is_ours = any(path.is_relative_to(ROOT / part) for part in ("judgebudget", "benchmarks"))
        if is_ours and path.suffix == ".py" and path != Path(__file__).resolve():
            ran.setdefault(path.relative_to(ROOT).as_posix(), []).append(name)
    content = {
        "date": str(date.today()),
        "seconds": round(seconds),
        "machine": f"{os.cpu_count()} cores, {platform.machine()}",
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        "code": {file: fingerprint(ROOT / file, names) for file, names in ran.items()},
        "functions": ran,
    }
    RECORDS.mkdir(exist_ok=True)
    (RECORDS / f"{study}.json").write_text(json.dumps(content) + "\n")


def why_stale(study):
    """Say why a study must be run again; None if its result is of this code."""
    path = RECORDS / f"{study}.json"
    recorded = json.loads(path.read_text()) if path.exists() else {}
    if "functions" not in recorded:
        return "no record of the functions that it ran"
    changed = [
        file
        for file, names in recorded["functions"].items()
        if not (ROOT / file).exists() or fingerprint(ROOT / file, names) != recorded["code"][file]
    ]
    return f"{changed[0]} and {len(changed) - 1} more files have changed" if changed else None
