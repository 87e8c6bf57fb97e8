"""How often each check of `diagnose` speaks: on sound fits, and on fits with a planted fault."""

import sys

import numpy as np
import pandas as pd
import worlds
from common import FRESH, ROOT, main, over

import judgebudget as jb

sys.path.append(str(ROOT / "tests"))
from simulate import eval_table, score_table, vote_table

COMPUTATION = ["laplace_convergence", "laplace_importance"]


def panel(seed, size=600):
    return pd.concat(
        [
            vote_table(seed + j + 1, 20, size, sway=0, judge=name, world=seed)[0]
            for j, name in enumerate("abc")
        ],
        ignore_index=True,
    )


def spoiled(table, judge, column, change):
    of_judge = table["judge"] == judge
    return table.assign(**{column: table[column].mask(of_judge, change(table[column]))})


def circular(seed):
    votes, rng = vote_table(seed, 6, 1500)[0], np.random.default_rng(seed)
    ahead = (votes["first"].str[1:].astype(int) - votes["second"].str[1:].astype(int)) % 3 == 1
    return votes.assign(winner=votes["winner"].mask(ahead & (rng.random(1500) < 0.6), "first"))


def chosen_labels(seed):
    table = eval_table(seed, labels=200)[0]
    doubtful = table.query("judge == 'mini' and score == 0")[["system", "prompt"]]
    people = table.query("judge == 'human'")
    labels = people.merge(doubtful).sample(40, random_state=seed)
    return pd.concat([table.query("judge != 'human'"), labels])


def normal_on_fives(seed):
    return jb.ScoreModel((1, 5), likelihood="normal"), worlds.fives(np.random.default_rng(seed))[0]


def dice(table, seed):
    return spoiled(
        table, "mini", "score", lambda s: np.random.default_rng(seed).random(len(s)).round()
    )


BT, PEOPLE, FLIP = (
    jb.BradleyTerry(),
    jb.SystemModel("human"),
    {"first": "second", "second": "first"},
)
VAGUE = jb.BradleyTerry(priors={"quality": jb.Prior("Normal", sigma=10)})
SOUND = {
    "verdicts, one judge": lambda s: (BT, vote_table(s, 30, 400, sway=0)[0]),
    "verdicts, three judges": lambda s: (BT, panel(s)),
    "continuous scores": lambda s: (jb.ScoreModel(), score_table(s, 100)[0]),
    "whole scores": lambda s: (jb.ScoreModel(), score_table(s, 100, whole=True)[0]),
    "passes": lambda s: (jb.ScoreModel(), worlds.passes(np.random.default_rng(s))[0]),
    "systems": lambda s: (PEOPLE, eval_table(s)[0]),
}
FAULTS = {
    ("60 verdicts under a vague prior", "laplace_importance"): lambda s: (
        VAGUE,
        vote_table(s, 30, 60)[0],
    ),
    ("the normal likelihood on fives", "likelihood"): normal_on_fives,
    ("the normal likelihood on fives", "plain_means"): normal_on_fives,
    ("circular preferences", "predictive"): lambda s: (BT, circular(s)),
    ("a prior far too tight", "prior_sensitivity"): lambda s: (
        jb.BradleyTerry(priors={"quality": jb.Prior("Normal", sigma=0.2)}),
        vote_table(s, 8, 40)[0],
    ),
    ("judges_agree, but they do not", "judge_agreement"): lambda s: (
        jb.ScoreModel(judges_agree=True),
        score_table(s)[0],
    ),
    ("reversed verdicts", "judge_signal"): lambda s: (
        BT,
        spoiled(panel(s), "c", "winner", lambda w: w.map(FLIP)),
    ),
    ("random verdicts", "judge_signal"): lambda s: (
        BT,
        spoiled(
            panel(s), "c", "winner", lambda w: np.random.default_rng(s).permutation(w.to_numpy())
        ),
    ),
    ("reversed scores", "judge_signal"): lambda s: (
        jb.ScoreModel(),
        spoiled(score_table(s)[0], "c", "score", lambda x: 10 - x),
    ),
    ("random scores", "judge_signal"): lambda s: (
        jb.ScoreModel(),
        spoiled(score_table(s)[0], "c", "score", np.random.default_rng(s).permutation),
    ),
    ("half the labels on judged failures", "label_sample"): lambda s: (PEOPLE, chosen_labels(s)),
    ("a random judge of systems", "judge_agreement"): lambda s: (PEOPLE, dice(eval_table(s)[0], s)),
}


def _speaks(make, seed):
    model, table = make(1000 * FRESH + 10 * seed)
    status = jb.diagnose(model.fit(table, random_seed=seed)).set_index("check")["status"]
    return status[status != "n/a"] != "ok"


def _sound_seed(data, seed):
    spoke = _speaks(SOUND[data], seed)
    return [
        {
            "any on the computation": spoke[COMPUTATION].any(),
            **spoke.drop([*COMPUTATION, "connectivity", "failure_rate"]),
        }
    ]


def false_alarms(seeds=20):
    """The share of sound fits on which a check warns or fails."""
    runs = over(_sound_seed, [{"data": name, "seed": s} for name in SOUND for s in range(seeds)])
    return (
        runs.set_index("data")
        .drop(columns="seed")
        .astype(float)
        .groupby("data", sort=False)
        .mean()
        .reset_index()
    )


def _fault_seed(fault, check, seed):
    return [{"caught": _speaks(FAULTS[fault, check], seed)[check]}]


def catches(seeds=10):
    """The share of fits with a planted fault on which its check speaks."""
    runs = over(
        _fault_seed, [{"fault": f, "check": c, "seed": s} for f, c in FAULTS for s in range(seeds)]
    )
    return runs.groupby(["fault", "check"], sort=False)["caught"].mean().reset_index()


if __name__ == "__main__":
    main(false_alarms, catches)
