"""Time a peer that pins other versions. `speed.py` runs this in the peer's own environment."""

import sys
import timeit

import numpy as np
import pandas as pd


def arena_rank(path):
    from arena_rank.models.bradley_terry import BradleyTerry
    from arena_rank.utils.data_utils import PairDataset

    votes = pd.read_csv(path).rename(columns={"first": "model_a", "second": "model_b"})
    votes["winner"] = votes["winner"].map({"first": "model_a", "second": "model_b"})

    def fit():
        dataset = PairDataset.from_pandas(votes)
        result = BradleyTerry(n_competitors=len(dataset.competitors)).compute_ratings_and_cis(
            dataset, significance_level=0.1
        )
        return np.asarray(result["rating_upper"])

    return fit


def fit_laplace(path):
    import pymc as pm
    import pymc_extras

    votes = pd.read_csv(path)
    codes, items = pd.factorize(pd.concat([votes["first"], votes["second"]]))
    first, second = codes.reshape(2, -1)
    with pm.Model() as model:
        quality = pm.Normal("quality", 0, 1.5, shape=len(items))
        logit = quality[first] - quality[second] + pm.Normal("position")
        pm.Bernoulli("won", logit_p=logit, observed=votes["winner"] == "first")
    return lambda: pymc_extras.fit_laplace(model=model, progressbar=False, random_seed=0)


if __name__ == "__main__":
    call = {"arena_rank": arena_rank, "fit_laplace": fit_laplace}[sys.argv[1]](sys.argv[2])
    call()  # Compilation is not counted.
    print(np.median(timeit.repeat(call, number=1, repeat=5)))
