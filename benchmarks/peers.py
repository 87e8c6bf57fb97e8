"""Time a peer that pins other versions. `speed.py` runs this in the peer's own environment."""

import itertools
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


def _plain_model(votes):
    import pymc as pm

    codes, items = pd.factorize(pd.concat([votes["first"], votes["second"]]))
    first, second = codes.reshape(2, -1)
    with pm.Model() as model:
        quality = pm.Normal("quality", 0, 1.5, shape=len(items))
        logit = quality[first] - quality[second] + pm.Normal("position")
        pm.Bernoulli("won", logit_p=logit, observed=votes["winner"] == "first")
    return model


def same_data(path):
    """`fit_laplace` again on the very same model, which is its best case."""
    from pymc_extras import fit_laplace

    model = _plain_model(pd.read_csv(path))
    return lambda: fit_laplace(model=model, progressbar=False, random_seed=0)


def one_more_verdict(path):
    """`fit_laplace` on a model rebuilt with one more verdict each time, as in an active loop."""
    from pymc_extras import fit_laplace

    votes = pd.read_csv(path)
    sizes = itertools.count(len(votes) - 6)
    return lambda: fit_laplace(
        model=_plain_model(votes[: next(sizes)]), progressbar=False, random_seed=0
    )


if __name__ == "__main__":
    call = globals()[sys.argv[1]](sys.argv[2])
    call()  # The first call, which compiles, is not counted.
    print(np.median(timeit.repeat(call, number=1, repeat=5)))
