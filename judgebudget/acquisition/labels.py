"""The answers that people should label next."""

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.data.checks import generator, whole
from judgebudget.errors import JudgeBudgetError
from judgebudget.posterior.read import criteria, group, ids, settings
from judgebudget.summaries.system_draws import system_draws


def next_labels(
    posterior: xr.DataTree,
    n: int = 50,
    judge: str | None = None,
    *,
    random_seed: int | np.random.Generator | None = None,
) -> pd.DataFrame:
    """Choose the answers to label next, without biasing the scores.

    Labels go to the systems that have fewest. Within a system every unlabelled answer has the same
    chance, but the sample is spread evenly from those that the judges think worst to the best.
    Labelling only the doubtful answers would be cheaper, and would bias the calibration.

    Parameters
    ----------
    posterior : DataTree
        A fit of `SystemModel`. With several criteria, the one with the fewest labels decides.
    n : int
        How many answers. There are fewer if they run out.
    judge : str, optional
        Who will label them. The default is the reference, or else "human".
    random_seed : int or Generator, optional

    Returns
    -------
    DataFrame
        Columns system, prompt and judge, in random order, so that any first part is a fair sample.

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> sheet = jb.next_labels(posterior, n=50, judge="human", random_seed=1)
    """
    fits = list(criteria(posterior).values()) or [posterior]
    rng = generator(random_seed)
    if "completed" not in group(fits[0], "fitted"):
        raise JudgeBudgetError(
            "next_labels needs a fit of SystemModel; for verdicts see next_pairs."
        )
    judge = str(judge if judge is not None else settings(posterior)["reference"] or "human")

    def labelled(fit: xr.DataTree) -> np.ndarray:
        data = group(fit, "constant_data")
        return data["calls"].to_numpy()[ids(data, "judge") == judge].any(axis=0)

    fit = min(fits, key=lambda fit: labelled(fit).sum())
    data, done = group(fit, "constant_data"), labelled(fit)
    completed = group(fit, "fitted")["completed"].to_numpy()
    open_ = data["answered"].to_numpy() & ~done
    open_ &= ids(data, "system").isin(system_draws(fit).columns)[:, None]
    # Each open answer stands for one more label of its system, and the lowest counts are taken.
    count = (done.sum(axis=1, keepdims=True) + open_.cumsum(axis=1))[open_]
    lowest = np.argsort(count + rng.random(len(count)))[: whole(n, "n")]
    system = np.sort(np.nonzero(open_)[0][lowest])
    prompts = [np.empty(0, int)]
    for s, size in zip(*np.unique(system, return_counts=True)):
        own = rng.permutation(np.flatnonzero(open_[s]))
        own = own[np.argsort(completed[s, own], kind="stable")]
        prompts.append(own[((np.arange(size) + rng.random()) * len(own) / size).astype(int)])
    table = pd.DataFrame(
        {
            "system": ids(data, "system")[system],
            "prompt": ids(data, "prompt")[np.concatenate(prompts)],
            "judge": judge,
        }
    )
    return table.sample(frac=1, random_state=rng).reset_index(drop=True)
