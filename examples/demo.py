"""The gate, the trend and all three jobs, offline, on simulated judges. Writes to demo/."""

import shutil
import sys
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

import judgebudget as jb
from judgebudget.cli import main
from judgebudget.judges import SimulatedJudge


def gate(folder: Path, rng: np.random.Generator) -> None:
    """Gate a change that rewrote a third of the answers, and whose mistakes fool the judge."""
    prompt = np.arange(600)
    changed, right = prompt % 3 == 0, {"old": rng.random(600) < 0.85}
    right["new"] = np.where(changed, rng.random(600) < 0.55, right["old"])
    luck = rng.random((2, 600))
    passed = {"old": right["old"] | (luck[0] < 0.2)}
    passed["new"] = np.where(changed, right["new"] | (luck[1] < 0.6), passed["old"])
    for name in right:
        text = np.where(changed & (name == "new"), "A confident answer to ", "An answer to ")
        run = {"prompt": prompt, "judge": "mini", "score": 1 * passed[name]}
        run |= {
            "text": text + prompt.astype(str),
            "category": np.where(changed, "billing", "other"),
        }
        pd.DataFrame(run).to_csv(folder / f"{name}.csv", index=False)
    command = ["gate", *(f"{name}={folder / name}.csv" for name in right)]
    flags = ["--new", "new", "--old", "old", "--margin", "0.02"]
    sheet = folder / "to_label.csv"
    sheet.unlink(missing_ok=True)
    print("Exit code:", main([*command, *flags, "--next", "120", "--next-csv", str(sheet)]))

    print("\nThe sheet is filled in from the simulation's truth, and given as one more file.")
    rows = pd.read_csv(sheet)
    rows["score"] = [1 * right[name][at] for name, at in zip(rows["system"], rows["prompt"])]
    rows.to_csv(sheet, index=False)
    outputs = ["--markdown", str(folder / "gate.md"), "--report", str(folder / "gate.html")]
    print("Exit code:", main([*command, str(sheet), *flags, "--by", "category", *outputs]))


def trend(folder: Path, rng: np.random.Generator) -> None:
    """Merge ten changes that each lose 1.5 points, too little for a gate, and watch the trend."""
    shutil.rmtree(folder / "history", ignore_errors=True)
    history, ease = jb.History(folder / "history"), 0.9 * rng.normal(size=300)

    def run(rate: float) -> pd.DataFrame:
        quality = ease + np.sqrt(1 - 0.9**2) * rng.normal(size=300)
        passed = quality > NormalDist().inv_cdf(1 - rate)
        return pd.DataFrame({"prompt": range(300), "judge": "mini", "score": 1 * passed})

    history.record([run(0.82) for _ in range(3)], "v0")
    for n in range(1, 11):
        scores = jb.read_systems(
            [history, {"new": (new := run(0.82 - 0.015 * n))}], versions="latest"
        )
        posterior = jb.SystemModel().fit(scores, random_seed=1)
        result = jb.gate(posterior, "new", "latest", margin=0.02, allow_undecided=True)
        history.record(new, f"v{n}")
        print(
            f"v{n}: the gate says {result.headline}; the trend, {jb.trend(history, 0.02).headline}."
        )
    report = ["--report", str(folder / "trend.html")]
    print("Exit code:", main(["trend", str(history.folder), "--margin", "0.02", *report]))


def systems(folder: Path, rng: np.random.Generator) -> None:
    """Rank five systems from a lenient cheap judge, who flatters one, and 20 labels for each."""
    levels = {"old": 0.5, "new": 0.9, "wordy": 0.3, "small": -0.1, "tiny": -0.6}
    answers = pd.MultiIndex.from_product([levels, range(300)], names=["system", "prompt"])
    quality = answers.get_level_values("system").map(levels).to_numpy()
    quality = quality + 0.7 * (np.tile(rng.normal(size=300), 5) + rng.normal(size=len(answers)))
    flattered = answers.get_level_values("system") == "wordy"
    seen = quality + 0.3 + 0.3 * flattered + rng.normal(0, 0.3, len(answers))
    people = pd.DataFrame({"judge": "human", "score": 1 * (quality > 0)}, answers)
    cheap = pd.DataFrame({"judge": "mini", "score": 1 * (seen > 0)}, answers)
    labels = people.groupby("system").sample(20, random_state=rng)
    pd.concat([cheap, labels]).to_csv(folder / "eval.csv")

    posterior = jb.SystemModel(reference="human").fit(folder / "eval.csv", random_seed=1)
    plain = {"judge alone": cheap, "labels alone": labels, "all labelled": people}
    table = jb.leaderboard(posterior)[["mean", "lower", "upper", "p_best"]]
    means = {name: scores.groupby("system")["score"].mean() for name, scores in plain.items()}
    print(table.assign(**means).round(2))
    print("New against old:", jb.compare_systems(posterior, "new", "old", margin=0.02).verdict)
    print("Report:", jb.write_report(posterior, folder / "systems.html", title="A simulated eval"))


def scores(folder: Path, rng: np.random.Generator) -> None:
    """Score 120 answers with three judges of different price, noise and leniency."""
    truth = pd.Series(rng.uniform(1.8, 4.2, 120), [f"answer-{i:03}" for i in range(120)])
    difficulty = pd.Series(np.exp(rng.normal(0, 0.4, 120)), truth.index)
    faults = {"mini": (0.9, 0.3), "medium": (0.6, 0.0), "large": (0.4, -0.3)}
    judges = {
        name: SimulatedJudge(
            truth,
            noise_sd=noise * difficulty,
            offset=offset,
            disagreement=0.15,
            scale=(1, 5),
            whole=True,
        )
        for name, (noise, offset) in faults.items()
    }
    with jb.Campaign.create(
        folder / "scores.db",
        items=truth.index,
        model=jb.ScoreModel(scale=(1, 5)),
        policy=jb.MinError(),
        costs={"mini": 0.001, "medium": 0.003, "large": 0.01},
        budget=4.0,
        random_seed=1,
    ) as campaign:
        print(f"Stopped because {campaign.run(judges).reason}.")
        posterior = campaign.fit(random_seed=1)
        table = jb.estimates(posterior)
        print(table.assign(truth=truth).head().round(2))
        print(
            "Report:",
            jb.write_report(
                posterior, folder / "scores.html", campaign=campaign, title="Simulated scores"
            ),
        )


def comparisons(folder: Path, rng: np.random.Generator) -> None:
    """Find the best 5 of 30 with a cheap judge who likes long answers, and a dear fair one."""
    items = pd.DataFrame(
        {"item": [f"answer-{i:02}" for i in range(30)], "length": rng.integers(200, 2000, 30)}
    )
    truth = pd.Series(rng.normal(0, 1.5, 30), items["item"])
    judges = {
        "cheap": SimulatedJudge(
            truth, lengths=items.set_index("item")["length"], length_bias=1.5, position_bias=0.5
        ),
        "trusted": SimulatedJudge(truth),
    }
    with jb.Campaign.create(
        folder / "top_k.db",
        items=items,
        model=jb.BradleyTerry(covariates=["length"], reference="trusted"),
        policy=jb.TopK(k=5),
        costs={"cheap": 0.001, "trusted": 0.01},
        budget=1.0,
        random_seed=1,
    ) as campaign:
        print(f"Stopped because {campaign.run(judges).reason}.")
        posterior = campaign.fit(random_seed=1)
        print(
            jb.top_k(posterior, 5).head(7).round(2),
            f"True top 5: {', '.join(truth.nlargest(5).index)}",
            sep="\n",
        )
        print(
            "Report:",
            jb.write_report(
                posterior, folder / "top_k.html", campaign=campaign, title="A simulated top 5"
            ),
        )


if __name__ == "__main__":
    out = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
    out.mkdir(exist_ok=True)
    for name in ("scores.db", "top_k.db"):
        (out / name).unlink(missing_ok=True)
    for job in (gate, trend, systems, scores, comparisons):
        print(f"\n{job.__doc__} All judges are simulated.")
        job(out, np.random.default_rng(1))
