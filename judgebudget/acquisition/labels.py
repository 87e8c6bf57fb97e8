"""The answers that people should label next."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.acquisition import sheets
from judgebudget.acquisition.sampling import fair_sample
from judgebudget.decisions.standings import standings
from judgebudget.decisions.standings.pair import Pair
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.errors import JudgeBudgetError
from judgebudget.io.answers import PEOPLE
from judgebudget.io.checks import generator, whole
from judgebudget.io.measures import MEASURED, MEASURES
from judgebudget.posterior.read import criteria


def next_labels(
    posterior: xr.DataTree,
    n: int = 50,
    judge: str | None = None,
    *,
    between: Sequence[str] | None = None,
    random_seed: int | np.random.Generator | None = None,
    sheet: bool = False,
) -> pd.DataFrame:
    """Choose the answers to label next, without biasing the scores.

    Labels go to the systems that have fewest. Within a system every unlabelled answer has the same
    chance, but the sample is spread evenly from those that the judges think worst to the best.

    Parameters
    ----------
    posterior : DataTree
        A fit of `SystemModel`. With several criteria, the one with the fewest labels decides.
    n : int
        How many answers. There are fewer if they run out.
    judge : str, optional
        Who will label them. The default is the reference, or else "human".
    between : (str, str), optional
        Ask for both answers to prompts on which these two systems differ, to settle their
        difference. Each such prompt has the same chance.
    random_seed : int or Generator, optional
    sheet : bool
        Add the texts, an empty score for each criterion, its scale, and the answer's code. With the
        code a label finds its answer under any name, and never joins one that has changed.

    Returns
    -------
    DataFrame
        Columns system, prompt and judge, in random order, so that any first part is a fair sample.
        With `between` the rows come in pairs, and the column chance should stay with the labels.
        Where there are tries, the column trial names each, and a function of them such as pass@3
        gets all the tries of a prompt.

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> sheet = jb.next_labels(posterior, n=50, judge="human", random_seed=1)
    """
    fits = fits_to_label(posterior)
    chosen, fit = choose(fits, n, judge, between, generator(random_seed))
    if not sheet:
        return chosen
    return sheets.sheet(
        sheets.with_texts(chosen, fit), [sheets.Criterion.of(criterion.data) for criterion in fits]
    )


def fits_to_label(posterior: xr.DataTree, named: Collection[str] = ()) -> list[SystemFit]:
    """Return the criteria that people label: no measure, and of the others any that are `named`."""
    fits = [fit for fit in map(SystemFit.of, criteria(posterior).values() or [posterior]) if fit]
    if not fits:
        raise JudgeBudgetError(
            "next_labels needs a fit of SystemModel; for verdicts see next_pairs."
        )
    for keep in (  # Each narrows the criteria, unless it would leave none.
        lambda data: data.criterion not in MEASURES,
        lambda data: MEASURED not in data.grid.judges[data.model.scoring],
        lambda data: data.model.has_reference,
        lambda data: data.criterion in named,
    ):
        fits = [fit for fit in fits if keep(fit.data)] or fits
    return fits


def choose(
    fits: Sequence[SystemFit],
    n: int,
    judge: str | None,
    between: Sequence[str] | None,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, SystemFit]:
    """Return the rows of `next_labels`, and the fit with the fewest labels, which chose them."""
    reference = fits[0].data.model.reference
    n = whole(n, "n")
    judge = str(judge if judge is not None else reference[0] if reference else PEOPLE)
    raters = reference if judge in reference else [judge]

    def labelled(fit: SystemFit) -> np.ndarray:
        return fit.grid.any_copy(fit.grid.calls[fit.grid.judges.isin(raters)].any(axis=0))

    if between is not None and (isinstance(between, str) or len(set(between)) != 2):
        raise JudgeBudgetError("between must name two different systems.")
    named = list(map(str, between or ()))
    with_both = [fit for fit in fits if {*named} <= {*fit.grid.systems}]
    fit = min(with_both or fits, key=lambda fit: labelled(fit).sum())
    grid = fit.grid
    done = labelled(fit)
    whole_prompts = bool(grid.trials) and fit.data.repeats.kind != "mean"
    tries = grid.answered.sum() / grid.by_cell(grid.answered).sum() if whole_prompts else 1
    count = max(round(n / tries), 1)
    if between is None:
        try_indices = _of_each_system(fit, done, count, rng)
        columns = {}
    else:
        try_indices, chance = _in_pairs(Pair(fit, *named), done, count, rng)
        columns = {"chance": chance}
    if whole_prompts:
        try_indices, origin = _with_other_tries(fit, try_indices, done)
        columns = {name: values[origin] for name, values in columns.items()}
    return fit.describe(try_indices).assign(judge=judge, **columns), fit


def _with_other_tries(
    fit: SystemFit, try_indices: np.ndarray, done: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unlabelled answers in these tries' cells, and the position each stems from."""
    grid = fit.grid
    tries = grid.tries[grid.system[try_indices], grid.prompt[try_indices]]
    origin, position = np.nonzero((tries >= 0) & ~done[tries])
    siblings = tries[origin, position]
    once = np.sort(np.unique(grid.identity[siblings], return_index=True)[1])
    return siblings[once], origin[once]


def _of_each_system(
    fit: SystemFit, done: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Return tries, by systematic sampling within each system."""
    grid = fit.grid
    running = grid.systems.isin(standings(fit.posterior).systems)
    candidates = rng.permutation(np.flatnonzero(grid.answered & ~done & running[grid.system]))
    # A shared answer is offered once, under a random one of its systems.
    candidates = np.sort(candidates[np.unique(grid.identity[candidates], return_index=True)[1]])
    system = grid.system[candidates]
    # Each open answer stands for one more label of its system, and the lowest counts are taken.
    place = np.arange(len(system)) - np.searchsorted(system, system)
    count = np.bincount(grid.system, done)[system] + place
    taken = system[np.argsort(count + rng.random(len(count)))[:n]]
    chosen = [np.empty(0, int)]
    for s, size in zip(*np.unique(taken, return_counts=True)):
        of_system = candidates[system == s]
        predicted = fit.predictions.mean[grid.identity[of_system]]
        chosen.append(of_system[fair_sample(of_system, size, rng, spread_over=predicted)])
    return rng.permutation(np.concatenate(chosen))


def _in_pairs(
    pair: Pair, done: np.ndarray, n: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return tries in pairs, and each one's chance, which is the same for all prompts."""
    fit = pair.fit
    grid = pair.fit.grid
    # One try of each system at each prompt: if it can be, one that is unlabelled and not shared.
    try_indices = np.full((2, len(grid.prompts)), -1)
    shared = np.all([grid.any_copy(grid.system == row) for row in pair.rows], axis=0)
    for of_system, row in zip(try_indices, pair.rows):
        tries = rng.permutation(np.flatnonzero((grid.system == row) & grid.answered))
        tries = tries[np.lexsort((~done[tries], ~shared[tries]))]
        of_system[grid.prompt[tries]] = tries
    differ = ~pair.same & np.not_equal(*grid.identity[try_indices])
    useful = (
        (try_indices >= 0).all(axis=0) & differ & ~done[try_indices].all(axis=0) & (grid.weight > 0)
    )
    pairs = rng.permutation(try_indices[:, useful].T)
    if not len(pairs):
        return pairs.ravel(), np.empty(0)
    # The sample is spread over what is predicted of one system, and within that of the other.
    rank = np.argsort(np.lexsort(fit.predictions.mean[grid.identity[pairs]].T))
    picked = fair_sample(np.arange(len(pairs)), max(n // 2, 1), rng, spread_over=rank)
    chosen = rng.permuted(pairs[picked], axis=1).ravel()
    chosen = chosen[~done[chosen]]
    return chosen, np.full(len(chosen), len(picked) / len(pairs))
