"""Top k in the simulated worlds: rules, anchors, calibration and cost."""

import numpy as np
import pandas as pd
from common import FRESH, main, mean_and_se, over
from worlds import PairWorld

import judgebudget as jb
from judgebudget.acquisition.quality import normal_draws
from judgebudget.campaign.planning.failures import failures
from judgebudget.campaign.planning.history import History
from judgebudget.campaign.planning.pairs import PairPlanner
from judgebudget.campaign.planning.planner import PolicyState
from judgebudget.campaign.planning.requests import State
from judgebudget.posterior.ranks import membership

MODELS = {
    "uncorrected": jb.BradleyTerry(position=False),
    "corrected": jb.BradleyTerry(["length"]),
    "anchored": jb.BradleyTerry(["length"], reference="1"),
}


class Trial:
    """A campaign's policy and history without its ledger, which saves half of each step's time."""

    def __init__(self, world, model, policy, prices, seed, verdicts="random"):
        self.world, self.policy, self.verdicts = world, policy, verdicts
        self.rng, self.spent = np.random.default_rng([seed, 1]), 0.0
        self.judges, self.prices = np.array(list(prices)), np.array(list(prices.values()), float)
        items = pd.DataFrame(
            {"item": np.arange(len(world.truth)).astype(str), "length": world.length}
        )
        self.setup = PairPlanner(model, policy, items, pd.Index(self.judges.astype(str)))
        self.history = History(len(prices))

    def spend_up_to(self, total, batch=1, only=None):
        costs = np.tile(self.prices[:, None], len(self.world.truth))
        available = np.isin(self.judges, self.judges if only is None else only)
        while self.spent + self.prices[available].min() <= total:
            step = PolicyState(
                self.history,
                costs,
                self.spent,
                total - self.spent,
                available,
                available & False,
                self.rng,
                failures(self.history, *costs.shape),
            )
            proposal = self.setup.propose(step, batch)
            if not len(proposal.rows):
                break
            judge, first, second, _ = proposal.rows.T
            values = self.world.draw(first, second, self.judges[judge], self.rng, self.verdicts)
            rows = enumerate(zip(proposal.rows.tolist(), values), len(self.history) + 1)
            self.history.update(
                [(i, *row, State.ANSWERED, 0, value, i, -1) for i, (row, value) in rows]
            )
            self.spent += self.prices[judge].sum()
        return self

    def result(self):
        normal, k = self.setup.fit(self.history.rows)[0], self.policy.k
        p_top = membership(normal_draws(*normal.quality, 2000, self.rng), k)
        top = np.lexsort((-normal.quality[0], -p_top))[:k]
        return {
            "recall": self.world.recall(top),
            "expected": p_top[top].mean(),
            "spent": self.spent,
        }

    def win_counting(self):
        rows, size = self.history.rows, len(self.world.truth)
        wins = np.bincount(rows["first"], rows["value"], size) + np.bincount(
            rows["second"], 1 - rows["value"], size
        )
        games = np.bincount(rows["first"], minlength=size) + np.bincount(
            rows["second"], minlength=size
        )
        order = np.lexsort((self.rng.random(size), -wins / np.maximum(games, 1)))
        return self.world.recall(order[: self.policy.k])


def _rule_seed(rule, batch, seed, verdicts="random", marks=(60, 120, 240)):
    world = PairWorld(np.random.default_rng([FRESH, seed]))
    trial, rows = Trial(world, MODELS["corrected"], jb.TopK(5, rule), {0: 1}, seed, verdicts), []
    for calls in marks:
        rows.append({"calls": calls} | trial.spend_up_to(calls, batch).result())
        if rule == "round_robin":
            rows.append({"rule": "win counting", "calls": calls, "recall": trial.win_counting()})
    return rows


def _against_boundary(runs):
    """Add each run's lead over the boundary rule on the same seed."""
    boundary = runs[runs["rule"] == "boundary"].set_index(["seed", "calls"])["recall"]
    lead = (
        runs["recall"]
        - boundary.reindex(pd.MultiIndex.from_frame(runs[["seed", "calls"]])).to_numpy()
    )
    return mean_and_se(
        runs.assign(lead=lead), ["rule", "batch", "calls"], ["recall", "expected", "lead"]
    )


def rules(seeds=80):
    """The biased world. Round robin looks at no verdict, so its batches change nothing."""
    settings = [("value", 1), ("boundary", 1), ("global", 1), ("round_robin", 60)]
    cases = [{"rule": r, "batch": b, "seed": s} for r, b in settings for s in range(seeds)]
    return _against_boundary(over(_rule_seed, cases))


def lead(seeds=250):
    """The default rule against the boundary rule on fresh seeds, at equal batch sizes."""
    settings = [(rule, batch) for batch in (1, 10) for rule in ("value", "boundary")]
    cases = [
        {"rule": r, "batch": b, "seed": s, "marks": (60, 120)}
        for r, b in settings
        for s in range(seeds)
    ]
    runs = over(_rule_seed, cases).pivot(
        index=["batch", "calls", "seed"], columns="rule", values="recall"
    )
    runs = runs.assign(lead=runs["value"] - runs["boundary"]).reset_index()
    return mean_and_se(runs, ["batch", "calls"], ["value", "boundary", "lead"])


def _anchor_seed(world, model, seed):
    drawn = PairWorld(np.random.default_rng([FRESH, seed]), world)
    trial = Trial(
        drawn, MODELS[model], jb.TopK(5), {0: 1, 1: 1} if model == "anchored" else {0: 1}, seed
    )
    if model != "anchored":
        trial.spend_up_to(120)
    for total in range(14, 141, 14) if model == "anchored" else ():
        trial.spend_up_to(total - 2, only=[0])
        trial.spend_up_to(total, only=[1])
    return [trial.result()]


def anchors(seeds=50):
    """120 cheap verdicts, one at a time; when anchored, two trusted ones after every 12."""
    worlds = ("biased", "fair", "length is quality")
    cases = [
        {"world": w, "model": m, "seed": s} for w in worlds for m in MODELS for s in range(seeds)
    ]
    return mean_and_se(over(_anchor_seed, cases), ["world", "model"], ["recall", "expected"])


def _calibration_seed(verdicts, stop, seed):
    if stop is None:
        return [
            {"stop": f"{row['calls']} calls"} | row
            for row in _rule_seed("value", 5, seed, verdicts)
        ]
    world = PairWorld(np.random.default_rng([FRESH, seed]))
    trial = Trial(
        world, MODELS["corrected"], jb.TopK(5, target_recall=stop), {0: 1}, seed, verdicts
    )
    return [{"stop": f"target {stop}"} | trial.spend_up_to(600, 5).result()]


def calibration(seeds=100):
    """Expected recall against recall, in batches of 5. A fixed judge is not declared as one."""
    settings = [("random", 0.75), ("fixed", 0.75), ("fixed", None)]
    cases = [{"verdicts": v, "stop": stop, "seed": s} for v, stop in settings for s in range(seeds)]
    return mean_and_se(
        over(_calibration_seed, cases), ["verdicts", "stop"], ["recall", "expected", "spent"]
    )


PANELS = {
    "cheap": ("corrected", {0: 1}, "random"),
    "cheap, probabilities": ("corrected", {0: 1}, "probability"),
    "fair": ("uncorrected", {1: 20}, "random"),
    "both": ("corrected", {0: 1, 1: 20}, "random"),
    "both, fair as reference": ("anchored", {0: 1, 1: 20}, "random"),
}


def _cost_seed(judges, seed):
    model, prices, verdicts = PANELS[judges]
    trial = Trial(
        PairWorld(np.random.default_rng([FRESH, seed])),
        MODELS[model],
        jb.TopK(5),
        prices,
        seed,
        verdicts,
    )
    rows = []
    for money in (60, 120, 240, 480, 960, 1920):
        result = trial.spend_up_to(money, max(1, int(money / 16 / min(prices.values())))).result()
        rows.append(
            {"money": money, "fair_calls": (trial.judges[trial.history.rows["judge"]] == 1).sum()}
            | result
        )
    return rows


def cost(seeds=50):
    """Recall against money, in cheap calls. A batch is a sixteenth of the next mark."""
    runs = over(_cost_seed, [{"judges": name, "seed": s} for name in PANELS for s in range(seeds)])
    return mean_and_se(runs, ["judges", "money"], ["recall", "fair_calls"]).drop(
        columns="fair_calls_se"
    )


if __name__ == "__main__":
    main(rules, lead, anchors, calibration, cost)
