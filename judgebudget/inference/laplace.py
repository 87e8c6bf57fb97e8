"""The Laplace approximation of any continuous PyMC model."""

import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.linalg import cho_solve, lapack, solve_triangular

from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.inference.newton import maximise, numerically, proposals, resample
from judgebudget.inference.profile import Profile, Tolerance, directions
from judgebudget.io.checks import generator, whole, within_limit
from judgebudget.posterior.gaussian import Gaussian
from judgebudget.posterior.write import graph_dims, sampled

if TYPE_CHECKING:
    import pymc as pm

    from judgebudget.inference.flat import FlatModel

# The scales' curvature costs a number of fits that grows with their square.
_MOST_SCALES = 20
# Sets of scales that are proposed. Each costs a fit.
_SETS = 150
# With a smaller share of effective sets, a dozen of them would stand for the whole posterior.
_LEAST_EFFECTIVE = 0.08
# How far off a normal may be: at the mode, and once it has been moved to the mean.
_AT_MODE = Tolerance(shift=0.3, log_ratio=0.2)
_AT_MEAN = Tolerance(shift=0.5, log_ratio=0.2)
# Taking all parameters together, a mean may be this many sds from the mode.
_HIDDEN_SHIFT = 0.5
_USE_NUTS = "Sample it with NUTS (method='nuts')."


class _Inner(NamedTuple):
    """The mode of all but the scales, the Cholesky factor of its curvature, and the log mass."""

    x: np.ndarray
    factor: np.ndarray
    evidence: float


def _inner(flat: "FlatModel", x: np.ndarray) -> _Inner | None:
    """Run Newton's method at the scales of x; None if it finds no peak."""
    free = ~flat.scales
    x = x.copy()
    value, gradient = flat.slope(x)
    for _ in range(200):
        curvature = flat.curvature(x, free)
        if not (np.isfinite(value) and np.isfinite(curvature).all()):
            return None
        factor, failed = lapack.dpotrf(curvature, lower=True)
        concave = not failed
        if concave:
            step = cho_solve((factor, True), gradient[free])
        else:
            values, axes = np.linalg.eigh(curvature)
            step = axes @ (axes.T @ gradient[free] / np.maximum(np.abs(values), 1e-6))
        if gradient[free] @ step < 1e-9:
            return _Inner(x, factor, value - np.log(np.diag(factor)).sum()) if concave else None
        for shrink in 0.5 ** np.arange(50):
            trial = x.copy()
            trial[free] += shrink * step
            trial_value, trial_gradient = flat.slope(trial)
            if trial_value >= value - 1e-12 * abs(value):
                break
        x = trial
        value = trial_value
        gradient = trial_gradient
    return None


def _skew(flat: "FlatModel", fit: _Inner, root: np.ndarray) -> np.ndarray:
    """Return the gap from the mode to the mean, to first order in the third derivatives."""
    moves = np.zeros((len(root), len(fit.x)))
    moves[:, ~flat.scales] = 0.1 * root
    pull = sum(flat.slope(fit.x + sign * move)[1] for move in moves for sign in (1, -1)) / 0.02
    return root.T @ (root @ pull[~flat.scales])  # type: ignore[index]


def _root(fit: _Inner) -> np.ndarray:
    """Return R, with R'R the covariance."""
    return solve_triangular(fit.factor, np.eye(len(fit.factor)), lower=True)


def _over_scales(
    flat: "FlatModel", best: _Inner, count: int, rng: np.random.Generator
) -> tuple[_Inner, list[_Inner], list[str]]:
    """Integrate the scales out. Return the fit at their mode, fits at draws, and any trouble."""

    def at(scales: np.ndarray) -> _Inner | None:
        x = best.x.copy()
        x[flat.scales] = scales
        return _inner(flat, x)

    def evidence(fits: Any) -> np.ndarray:
        return np.array([fit.evidence if fit else -1e12 for fit in fits])

    start = best.x[flat.scales]
    mode = maximise(
        numerically(lambda points: evidence(map(at, points)), 0.1), start, np.ones(len(start))
    )
    best = at(mode.x) or best
    points, log_proposal = proposals(mode, _SETS, rng)
    fits = [at(point) for point in points]
    log_weight = evidence(fits) - log_proposal
    weight = np.exp(log_weight - log_weight.max())
    trouble = []
    if not mode.converged or weight.sum() ** 2 < _LEAST_EFFECTIVE * _SETS * (weight**2).sum():
        names = listing(dict.fromkeys(flat.names[flat.scales]))
        trouble.append(f"The posterior of {names} is far from log-normal.")
    return best, [fits[i] or best for i in resample(log_weight, count, rng)], trouble


def _highest_peak(flat: "FlatModel", rng: np.random.Generator) -> tuple[_Inner, list[str]]:
    """Search from several starts, which leave a saddle and show a second peak."""
    free = ~flat.scales
    starts = (flat.start + size * free * rng.standard_normal(len(free)) for size in (0, 1, 2))
    fits = [_inner(flat, start) for start in starts]
    peaks = [fit for fit in fits if fit is not None]
    if not peaks:
        raise JudgeBudgetError(
            f"The posterior has no clear peak: it may be improper, or not smooth. {_USE_NUTS}"
        )
    best = max(peaks, key=lambda fit: fit.evidence)
    # A rival is over one sd away, and holds at least a fiftieth as much mass.
    rivals = (
        np.linalg.norm((fit.x - best.x)[free] @ best.factor) > 1
        for fit in peaks
        if fit.evidence > best.evidence - 4
    )
    return best, ["The posterior has more than one peak."] if any(rivals) else []


def _mirrored_points(
    flat: "FlatModel", fits: list[_Inner], at_mode: bool, rng: np.random.Generator
) -> np.ndarray:
    """Draw a point and its mirror image from each fit's normal, [draw, parameter]."""
    free = ~flat.scales
    points = np.empty((len(fits), 2, len(free)))
    z = rng.standard_normal((len(fits), free.sum()))
    if len(z) > 2 * z.shape[1]:  # Whitened draws have exactly the normal's covariance.
        z = z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / len(z))).T
    for fit in {id(fit): fit for fit in fits}.values():
        uses_fit = np.array([other is fit for other in fits])
        root = _root(fit)
        center = fit.x.copy()
        if not at_mode:
            center[free] += _skew(flat, fit, root)
        away = np.zeros((uses_fit.sum(), len(free)))
        away[:, free] = z[uses_fit] @ root
        points[uses_fit] = center + away[:, None] * [[1], [-1]]
    return points.reshape(-1, len(free))


def _funnel(flat: "FlatModel", best: _Inner, root: np.ndarray) -> str | None:
    """Look for a scale that the graph did not show, and that no line through the mode would.

    The width of the other parameters then changes along it, which moves its marginal by the shift
    that `_skew` gives. In one line alone, that shift has been checked already.
    """
    shift = np.abs(_skew(flat, best, root)) / np.linalg.norm(root, axis=0)
    if shift.max() <= _HIDDEN_SHIFT:
        return None
    name = listing([flat.names[shift.argmax()]])
    return f"The mean of {name} is {shift.max():.2f} sd from its mode, as a scale's would be."


def approximate(
    model: "pm.Model",
    names: list[str],
    n_draws: int,
    rng: np.random.Generator,
    at_mode: bool = False,
) -> tuple[dict[str, np.ndarray], xr.Dataset]:
    """Return draws of the named variables, and the group that describes the approximation.

    Unless `at_mode`, the normal is moved from the mode to the mean, as it always is under scales.
    """
    from judgebudget.inference.flat import FlatModel

    flat = FlatModel(model)
    free = ~flat.scales
    nested = bool(flat.scales.any())
    within_limit("parameters of a general Laplace fit", len(free), _USE_NUTS)
    if flat.scales.sum() > _MOST_SCALES:
        raise JudgeBudgetError(
            "A joint mode is wrong for hierarchical scales, "
            f"and {flat.scales.sum()} are too many to integrate out. {_USE_NUTS}"
        )
    flat.compile()
    best, trouble = _highest_peak(flat, rng)
    fits = [best] * ((n_draws + 1) // 2)
    if nested:
        best, fits, more = _over_scales(flat, best, len(fits), rng)
        trouble += more
    at_mode = at_mode and not nested
    points = _mirrored_points(flat, fits, at_mode, rng)[:n_draws]

    root = _root(best)
    cov = root.T @ root
    # Every parameter is checked: a line costs a few evaluations, far less than the curvature did.
    ways = directions(cov, len(cov)) @ np.eye(len(free))[free]
    tolerance = _AT_MODE if at_mode else _AT_MEAN
    finding, poor = Profile(lambda x: flat.slope(x)[0], best.x, ways, tolerance).verdict()
    if poor:
        trouble.append(finding)
    funnel = None if nested else _funnel(flat, best, root)
    if funnel:
        trouble.append(funnel)
    if trouble:
        warn(f"This Laplace fit is not to be trusted. {' '.join(trouble)} {_USE_NUTS}")
    group = xr.Dataset()
    if not nested:
        group = Gaussian({"all": (len(free),)}, best.x, cov).to_dataset()
        group = group.assign_coords(parameter_name=("parameter", flat.names.astype(object)))
    group.attrs = {
        "converged": 1,
        "finding": " ".join(trouble) or finding,
        "trusted": int(not trouble),
    }
    return flat.variables(points, names), group


def fit_laplace(
    model: "pm.Model | None" = None, *, draws: int = 2000, random_seed: Any = None
) -> xr.DataTree:
    """Fit any continuous PyMC model by the Laplace approximation.

    The normal is on the unconstrained scale, at the mode, with the exact Hessian from PyTensor. A
    joint mode is wrong for a hierarchical scale, so up to 20 of those are integrated out: the rest
    is then normal given them. A warning says when the result is not to be trusted.

    Parameters
    ----------
    model : pymc.Model, optional
        The default is the current one.
    draws : int
    random_seed : int or Generator, optional

    Returns
    -------
    DataTree
        `posterior` has one chain. Without scales, `laplace` has the normal's mean and cov.

    References
    ----------
    Rue, Martino and Chopin (2009), "Approximate Bayesian inference for latent Gaussian models by
    using integrated nested Laplace approximations", for the treatment of scales.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     _ = pm.Binomial("passed", 40, pm.Beta("rate", 2, 2), observed=31)
    >>> fit = jb.fit_laplace(model, random_seed=1)
    >>> round(float(fit.posterior["rate"].median()), 2)
    0.75
    """
    import pymc as pm

    if model is None:
        model = pm.Model.get_context(error_if_none=False)
    start = time.perf_counter()
    names = [rv.name for rv in getattr(model, "unobserved_RVs", ())]
    values, group = approximate(
        model, names, whole(draws, "draws", 2), generator(random_seed), at_mode=True
    )
    values = {name: value[None] for name, value in values.items()}
    tree = xr.DataTree.from_dict(
        {"posterior": sampled(values, *graph_dims(model, values)), "laplace": group}
    )
    tree.attrs = {"method": "laplace", "seconds": time.perf_counter() - start}
    return tree
