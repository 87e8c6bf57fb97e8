"""Draw the README's picture, from the README's own code."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

import judgebudget as jb
from judgebudget import plots

DOCS = Path(__file__).resolve().parent


def run_readme() -> dict[str, Any]:
    """Run the README's first example, and return its variables."""
    code = re.findall(r"```python\n(.*?)```", (DOCS.parent / "README.md").read_text(), re.DOTALL)[0]
    example: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(code, example)
    return example


def draw(example: dict[str, Any]) -> None:
    """Draw a panel for each job."""
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")

    board = jb.leaderboard(example["writers"])
    plots.plot_leaderboard(board, measure="coherence, with its 90% interval", ax=left)
    hanna = example["hanna"]
    people = hanna.data.query("judge == 'human'").merge(hanna.items)
    truth = people.groupby("system")["score"].mean()[board.index]
    left.plot(truth, left.get_yticks(), "kx", label="people, on all 96", zorder=5)
    left.legend(loc="lower right")
    left.set_title("Systems: from 10 labelled stories each")

    plots.plot_allocation(example["plan"], ax=middle)
    middle.set_title("Scores: where the next dollar goes")

    plots.plot_estimates(example["models"], k=5, max_items=11, ax=right)
    right.set(title="Comparisons: the top five of 70", xlabel="quality, with its 90% interval")
    figure.savefig(DOCS / "figures" / "three_jobs.png", dpi=100)


if __name__ == "__main__":
    draw(run_readme())
