"""What a verdict takes from a fit to a history: which versions, which judges, and whose view.

Labels that a history keeps never cost a verdict. Unless people's view is asked for, they count only
where some are of answers that the candidate changed.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.decisions.standings.scores import ScoreStandings
from judgebudget.decisions.system_fit import SystemFit
from judgebudget.errors import listing
from judgebudget.history.catalogue import as_old
from judgebudget.io.answers import PEOPLE
from judgebudget.models import fitting
from judgebudget.models.fitted import FitContext
from judgebudget.models.systems import assumptions, texts
from judgebudget.models.systems.grid import Grid
from judgebudget.posterior import read
from judgebudget.posterior.write import side_by_side


def calibrating(asks_for_people: bool, same_calibration: bool) -> int:
    """Return how many further labelled versions calibrate the judges.

    Without same_calibration there is one, since four systems would be pooled, and a change that
    flatters the judge could then outvote its labels.
    """
    return 8 if same_calibration else int(asks_for_people)


def for_a_verdict(posterior: xr.DataTree, new: object, old: object) -> xr.DataTree:
    """Fit again the part of a history that bears on a candidate. Any other fit stays as it is."""
    fits = read.criteria(posterior)
    if fits:
        parts = {name: for_a_verdict(fit, new, old) for name, fit in fits.items()}
        return posterior if all(parts[n] is fits[n] for n in fits) else side_by_side(parts)
    if "labelled_versions" not in read.group(posterior, "constant_data").attrs:
        return posterior
    fit = SystemFit.of(posterior)
    if fit is None or ScoreStandings(fit).edited:
        return posterior
    data = fit.data
    grid = fit.grid
    model = FitContext(posterior).model
    old = as_old(str(old), data.aliases)
    new, old = (n if n in grid.systems else data.aliases.get(str(n), "") for n in (new, old))
    if new not in grid.systems:
        return posterior
    asks_for_people = bool(model.references) and not data.people_by_default
    others = [name for name in data.labelled_versions or () if name not in (new, old)]
    kept = grid.systems.isin(
        [new, old, *others[: calibrating(asks_for_people, model.same_calibration)]]
    )
    of_new = np.asarray(grid.systems == new)[grid.system]
    of_old = np.asarray(grid.systems == old)[grid.system]
    is_people = np.asarray(grid.judges == PEOPLE)
    left_out = np.outer(_former_judges(grid, of_new, of_old) & ~is_people, of_old)
    notes = []
    is_labelled = grid.any_copy(grid.calls[is_people].any(axis=0))
    is_changed = of_new & ~np.isin(grid.content, grid.content[of_old])
    is_idle = not (is_labelled & is_changed).any() and not model.same_calibration
    if data.people_by_default and is_labelled.any() and is_idle:
        left_out[is_people] = True
        model = replace(model, reference=None)
        notes.append(
            f"No label is of an answer that {listing([new])} changed, so this is the judges' view. "
            f"To have the history's labels correct it, give --reference {PEOPLE} or "
            "--same-calibration."
        )
    if kept.all() and not left_out.any():
        return posterior
    return _refitted(fit, model, grid.without_scores(left_out), kept, notes)


def _former_judges(grid: Grid, of_new: np.ndarray, of_old: np.ndarray) -> np.ndarray:
    """Mark the judges of the old version who were replaced since, if it has others too."""
    called = (grid.calls + grid.failed > 0) & np.asarray(grid.judges != PEOPLE)[:, None]
    then = called[:, of_old].any(axis=1)
    now = called[:, of_new].any(axis=1)
    return then & ~now & (then & now).any()


def _refitted(
    fit: SystemFit, model: Any, grid: Grid, kept: np.ndarray, notes: list[str]
) -> xr.DataTree:
    """Fit the marked systems of a grid by Laplace, and keep what was said of reading the files."""
    start = time.perf_counter()
    rng = np.random.default_rng(0)
    try_indices = kept[grid.system]
    stored = read.arrays(read.group(fit.posterior, "texts"))
    scale = fit.data.model.given_scale if model.references else None
    data = replace(
        fit.data,
        model=model.with_meaning(grid.of_systems(kept), scale, threshold=fit.data.threshold).model,
        texts={
            n: stored[n][..., try_indices if "slot" in texts.DIMS[n] else slice(None)]
            for n in stored
        },
    )
    data = replace(data, cautions=tuple(assumptions.cautions(data)))
    of_the_whole = {*assumptions.stated(fit.data), *assumptions.cautions(fit.data)}
    notes = [text for text in read.assumptions(fit.posterior) if text not in of_the_whole] + notes
    groups = fitting.by_laplace(model, data, lambda: model.sampled_graph(data), None, rng)
    return fitting.finished(model, data, groups, {}, "laplace", 0, rng, start, notes)
