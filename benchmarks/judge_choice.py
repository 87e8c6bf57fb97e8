"""Choosing a judge from a hundred labels."""

from functools import cache

import numpy as np
import pandas as pd
from common import FRESH, TIDY, main, over
from gate_worlds import rows

import judgebudget as jb

LABELS = 100


def world(rng, errors, labels=LABELS, size=300):
    """Each judge errs on its share of the answers, at random, and 60% are truly good."""
    passed = rng.random(size) < 0.6
    parts = [rows("a", f"judge {n}", passed ^ (rng.random(size) < e)) for n, e in enumerate(errors)]
    return pd.concat([*parts, rows("a", "human", passed, np.arange(labels))], ignore_index=True)


def audit(table, **settings):
    # The ranking does not depend on the fit, so the quickest will do.
    model = jb.SystemModel("human", likelihood="normal", **settings)
    return jb.audit_judges(model.fit(table, draws=20, random_seed=0))


WORLDS = {
    "8 equal judges": [0.15] * 8,
    "2 equal judges": [0.15] * 2,
    "3% against two of 20%": [0.03, 0.2, 0.2],
    "10% against two of 20%": [0.1, 0.2, 0.2],
}


def _named_seed(judges, seed):
    best = audit(world(np.random.default_rng([FRESH, seed]), WORLDS[judges])).best
    return [{"names one": best is not None, "names the first": best == "judge 0"}]


def naming_a_judge(seeds=100):
    """How often a best judge is named."""
    found = over(_named_seed, [{"judges": w, "seed": s} for w in WORLDS for s in range(seeds)])
    return found.drop(columns="seed").groupby("judges", sort=False).mean().reset_index()


@cache
def d2t(name, criterion):
    return pd.read_csv(TIDY / "d2t" / f"{name}.csv.gz").query("criterion == @criterion")[
        ["system", "prompt", "judge", "score"]
    ]


def _real_seed(criterion, seed):
    table, rng = d2t("scores", criterion), np.random.default_rng([FRESH, seed])
    people = table.query("judge == 'human'").sample(frac=1, random_state=rng)
    labels = people.drop_duplicates(["system", "prompt"])[:LABELS]
    found = audit(pd.concat([table.query("judge != 'human'"), labels]))
    wide = table.pivot_table("score", ["system", "prompt"], "judge")
    given = labels.set_index(["system", "prompt"])["score"]
    others = wide.drop(given.index)
    others -= others.groupby("system").transform("mean")
    closeness = others.corr()["human"].drop("human")
    agreement = wide.loc[given.index].drop(columns="human").eq(given, axis=0).mean()
    return [
        {
            "the leader": closeness[found.ranking.index[0]],
            "the best": closeness.max(),
            "the average": closeness.mean(),
            "highest raw agreement": closeness[agreement.idxmax()],
            "names one": found.best is not None,
        }
    ]


def choosing_on_d2t(seeds=40):
    """The correlation with people, on the other 1,100 answers, of each rule's choice."""
    criteria = ("clean", "errors", "contradictory")
    found = over(_real_seed, [{"criterion": c, "seed": s} for c in criteria for s in range(seeds)])
    return found.drop(columns="seed").groupby("criterion", sort=False).mean().reset_index()


def rubrics_of_d2t():
    """What the audit says of 18 judges and rubrics, on 84 answers."""
    audits = {name: audit(d2t("rubrics", name)) for name in ("clean", "errors", "contradictory")}
    return pd.DataFrame(
        {
            "criterion": name,
            "leader": found.ranking.index[0],
            "its correlation": found.ranking["correlation"].iloc[0],
            "the last's": found.ranking["correlation"].iloc[-1],
            "clearly behind": found.ranking["behind"].sum(),
            "best": found.best or "none",
        }
        for name, found in audits.items()
    )


if __name__ == "__main__":
    main(naming_a_judge, choosing_on_d2t, rubrics_of_d2t)
