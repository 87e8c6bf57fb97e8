"""What the released interface looks like, and what it gives on fixed seeds.

Each `fixtures/released_COMMIT.json` is this file's output on that commit. Never regenerate one.
"""

import dataclasses
import inspect
import io
import json
import re
import warnings
from contextlib import redirect_stdout, suppress

import pandas as pd
from simulate import ranking, score_table, scoring, vote_table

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


def fits():
    votes, items, _ = vote_table(0, 8, 200)
    both = pd.concat([votes, vote_table(1, 8, 60, judge="human", world=0)[0]])
    scores = score_table(0, 10)[0]
    return {
        "one judge": jb.BradleyTerry(["length"]).fit(votes, items, random_seed=0),
        "two judges": jb.BradleyTerry(["length"]).fit(both, items, random_seed=0),
        "anchored": jb.BradleyTerry(["length"], reference="human").fit(both, items, random_seed=0),
        "consensus": jb.ScoreModel().fit(scores, random_seed=0),
        "agree": jb.ScoreModel(judges_agree=True).fit(scores, random_seed=0),
        "reference": jb.ScoreModel(reference="a").fit(scores, random_seed=0),
    }


def results():
    tables = {}
    for name, fit in fits().items():
        draws = fit["posterior"].to_dataset()
        tables[f"{name}: variables"] = pd.DataFrame(
            [(n, " ".join(a.dims), float(a.std())) for n, a in draws.items()]
        )
        if "score" in draws:
            tables[f"{name}: estimates"] = jb.estimates(fit).reset_index()
            tables[f"{name}: plan"] = jb.allocate(fit, {"a": 1, "b": 2, "c": 3}, 40)
            continue
        tables[f"{name}: top"] = jb.top_k(fit, 3).reset_index()
        for rule in ("value", "boundary", "global", "round_robin"):
            tables[f"{name}: {rule}"] = jb.next_pairs(fit, 3, 5, rule=rule, random_seed=0)
    for name, (campaign, judge) in {
        "ranking": ranking(budget=0.2),
        "scoring": scoring(budget=0.4, model=jb.ScoreModel((-5, 11))),
    }.items():
        campaign.run({"cheap": judge}, batch_size=4, progressbar=False)
        tables[f"{name} campaign"] = campaign.data().sort_values("request_id")
    return {name: table.to_numpy().tolist() for name, table in tables.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({"signatures": signatures(), "flags": flags(), "results": results()}))
