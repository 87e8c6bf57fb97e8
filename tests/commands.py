"""Running the gate as a user would, on small simulated runs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from judgebudget.cli import main

PAIR = ["--new", "new", "--old", "old"]


def gate(*arguments):
    """Return the gate's JSON, with its exit status under `status`. It is written to this folder."""
    Path("gate.json").unlink(missing_ok=True)
    status = main(["gate", *map(str, arguments), *PAIR, "--json", "gate.json"])
    found = json.loads(Path("gate.json").read_text()) if status != 1 else {"assumptions": []}
    return found | {"status": status, "said": " ".join(found["assumptions"])}


def run(version, score, **more):
    """Return a run whose texts are of this version."""
    prompt = np.arange(len(score))
    columns = {
        "prompt": [f"{p:03}" for p in prompt],
        "prompt_text": [f"Question {p}?" for p in prompt],
        "text": [f"Answer {p} of {version}." for p in prompt],
        "judge": "mini",
        "score": 1 * np.asarray(score),
    }
    return pd.DataFrame(columns | more)


def save(**runs):
    """Write runs as JSON Lines, and return them as arguments."""
    for name, table in runs.items():
        table.to_json(f"{name}.jsonl", orient="records", lines=True)
    return [f"{name}={name}.jsonl" for name in runs]


def fill(path, label):
    """Fill in a sheet, with a function of each row."""
    sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
    sheet = sheet.assign(score=[label(row) for row in sheet.itertuples()])
    sheet.to_csv(path, index=False)
    return sheet
