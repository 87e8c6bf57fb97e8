"""What the released interface looks like.

Each `fixtures/released_COMMIT.json` is this file's output on that commit. Never regenerate one.
"""

import dataclasses
import inspect
import io
import json
import re
import warnings
from contextlib import redirect_stdout, suppress

import judgebudget as jb
from judgebudget.allocation import published
from judgebudget.cli import main

COMMANDS = (
    "rank",
    "score",
    "report",
    "run",
    "status",
    "ask",
    "tell",
    "cancel",
    "leaderboard",
    "compare",
    "withdraw",
    "gate",
    "audit",
)


def arguments(function):
    return [
        [p.name, p.kind.name, repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    modules = {
        jb: jb.__all__,
        jb.judges: jb.judges.__all__,
        jb.plots: jb.plots.__all__,
        jb.datasets: [name for name in dir(jb.datasets) if name.startswith("load_")],
        published: ["ivwe", "oracle_allocation", "uniform_allocation", "EstIvwe", "error_floor"],
    }
    found = {}
    for module, names in modules.items():
        for name in names:
            value = getattr(module, name)
            plain = inspect.isfunction(value) or dataclasses.is_dataclass(value)
            found[f"{module.__name__}.{name}"] = arguments(value) if plain else []
    for name in dir(jb.Campaign):
        if not name.startswith("_"):
            value = getattr(jb.Campaign, name)
            found[f"Campaign.{name}"] = arguments(value) if callable(value) else []
    for kind in (jb.ScoreModel, jb.BradleyTerry, jb.SystemModel):
        for name in ("fit", "build", "from_draws"):
            found[f"{kind.__name__}.{name}"] = arguments(getattr(kind, name))
    return found


def flags():
    def of(command):
        with redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
            main([command, "--help"])
        usage = out.getvalue()
        return sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", usage.partition("options:")[2])))

    return {command: of(command) for command in COMMANDS}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({"signatures": signatures(), "flags": flags()}))
