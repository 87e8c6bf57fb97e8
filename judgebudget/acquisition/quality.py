"""A normal posterior of the qualities, and of the logit of any verdict that could be bought."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from judgebudget.errors import warn
from judgebudget.io.checks import within_limit
from judgebudget.io.tidy import DEFAULT_JUDGE
from judgebudget.models.comparisons import predictor
from judgebudget.posterior import Gaussian
from judgebudget.posterior.ranks import contests, recall
from judgebudget.posterior.read import exact_moments, flat, group, ids, variable

# So many groups give the mean of what they can reach to about 0.02.
_SOME_CONTESTS = 30


def normal_draws(
    mean: np.ndarray, cov: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return mirrored draws from a normal whose covariance may be singular."""
    jitter = 1e-9 * np.trace(cov) + 1e-300
    root, failed = lapack.dpotrf(cov + jitter * np.eye(len(cov)))
    if failed:
        values, vectors = np.linalg.eigh(cov)
        root = (vectors * np.sqrt(values.clip(0))).T
    half = rng.standard_normal((count // 2, len(mean))) @ root
    return mean + np.vstack([half, -half])


@dataclass(frozen=True)
class QualityPosterior:
    """The model's terms as one normal, and the forms that can be shown.

    `item_index` is each form's item, `x` its standardised covariates, and `is_reference` is
    [judge]. With a `group` for each item, each group has a top of its own.
    """

    terms: Gaussian
    item_index: np.ndarray
    x: np.ndarray
    is_reference: np.ndarray
    group: np.ndarray | None = None

    @cached_property
    def contests(self) -> list[np.ndarray]:
        """The positions of the items that vie for each top."""
        return contests(np.zeros(len(self.quality[0])) if self.group is None else self.group)

    @cached_property
    def _item_x(self) -> np.ndarray:
        return predictor.item_means(self.x, self.item_index)

    @property
    def n_judges(self) -> int:
        """The number of judges."""
        return len(self.is_reference)

    @property
    def quality(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of the qualities, which come first among the terms."""
        (n,) = self.terms.shapes["quality"]
        return self.terms.mean[:n], self.terms.cov[:n, :n]

    def joint(self, items: np.ndarray, forms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and covariance of some qualities and of the judges' views.

        The qualities come first. Then each judge has a view of each form, and a position bias; a
        verdict's logit is the first form's view, less the second's, plus that bias.
        """
        at = self.terms.index
        mean = self.terms.mean
        n = len(items)
        judge, place = np.divmod(np.arange(self.n_judges * (len(forms) + 1)), len(forms) + 1)
        shown = 1.0 * (place < len(forms))
        form = forms[place % len(forms)]
        sides = [(self.item_index[form], shown)]
        x = self.x[form] * shown[:, None]
        log = mean[at["log_sharpness"]][judge] if "log_sharpness" in at else 0 * shown
        linear = np.zeros((n + len(judge), len(mean)))
        rows = n + np.arange(len(judge))
        linear[np.arange(n), items] = 1
        scaled = np.zeros(len(judge))
        offset = np.zeros(len(linear))
        for entry in predictor.entries(
            at, judge, sides, x, 1 - shown, self._item_x, self.is_reference
        ):
            columns = at[entry.variable][entry.at]
            values = entry.values
            if entry.scaled:
                values = values * np.exp(log)
                scaled += values * mean[columns]
            linear[rows, columns] = values
        if "log_sharpness" in at:  # The product with the sharpness is taken to first order.
            linear[rows, at["log_sharpness"][judge]] = scaled
            offset[rows] = -log * scaled
        if "judge_coef" in at:
            quirks = at["quirk"][:, items]
            linear[np.arange(n), quirks] = self._benefit_of_doubt()[:, None]
            offset[:n] = -self._benefit_of_doubt() @ mean[quirks]
        cov = self.terms.cov
        used = np.flatnonzero(linear.any(axis=0))
        if len(used) < 0.8 * len(mean):
            linear = linear[:, used]
            mean = mean[used]
            cov = cov[np.ix_(used, used)]
        return linear @ mean + offset, linear @ cov @ linear.T

    def _benefit_of_doubt(self) -> np.ndarray:
        """Return what moves each `judge_coef` from its mean to its root mean square, [judge].

        What a judge's quirks can tell of quality goes with the square of their coefficient. At its
        mean of zero, a judge who has not been tried would never seem worth a verdict.
        """
        at = self.terms.index["judge_coef"]
        mean = self.terms.mean[at]
        variance = self.terms.cov[at, at]
        return np.where(mean < 0, -1, 1) * np.sqrt(mean**2 + variance) - mean

    def recall(self, k: int, rng: np.random.Generator, count: int = 1000) -> float:
        """Return the expected recall of the top k."""
        mean, cov = self.quality
        draws = (normal_draws(mean[at], cov[np.ix_(at, at)], count, rng) for at in self.contests)
        return float(np.mean([recall(of_contest, k) for of_contest in draws]))

    def reachable_recall(self, k: int, judges: np.ndarray, rng: np.random.Generator) -> float:
        """Return the recall to expect once endless verdicts have revealed these judges' views."""
        some = self.contests[:: 1 + len(self.contests) // _SOME_CONTESTS]
        return float(np.mean([self._reachable(at, min(k, len(at)), judges, rng) for at in some]))

    def _reachable(
        self, rivals: np.ndarray, k: int, judges: np.ndarray, rng: np.random.Generator
    ) -> float:
        mean, cov = self.quality
        hopes = (mean + 3 * np.sqrt(np.diag(cov)))[rivals]
        items = np.sort(rivals[np.argsort(-hopes)[: max(200, 2 * k)]])
        forms = np.flatnonzero(np.isin(self.item_index, items))
        n = len(items)
        mean, cov = self.joint(items, forms)
        # Verdicts reveal a judge's views only up to their common level.
        views = n + judges[:, None] * (len(forms) + 1) + np.arange(len(forms))
        picked = np.eye(len(mean))[views]
        seen = (picked - picked.mean(axis=1, keepdims=True)).reshape(-1, len(mean))
        spread = seen @ cov @ seen.T
        gain = np.linalg.solve(spread + 1e-6 * np.eye(len(seen)), seen @ cov[:, :n])
        draws = normal_draws(mean, cov, 400, rng)
        guess = mean[:n] + (draws - mean) @ seen.T @ gain
        true, guessed = (v >= np.partition(v, -k, axis=1)[:, [-k]] for v in (draws[:, :n], guess))
        return float((true & guessed).sum(axis=1).mean() / k)


def read_quality(posterior: Any, var_name: str) -> tuple[QualityPosterior, pd.Index, pd.Index]:
    """Read the normal from any posterior, and return it with the ids of its forms and judges."""
    draws = group(posterior, "posterior")
    data = group(posterior, "constant_data")
    quality = variable(posterior, var_name, "item_id")
    forms = ids(quality, "item_id")
    within_limit("ranked items", len(forms))
    item_index = np.arange(len(forms))
    x = np.empty((len(forms), 0))
    names = [name for name in predictor.DIMS if name in draws and name != "quality"]
    native = "form_x" in data
    if native:
        item_index = forms.get_indexer(data["form_item"].to_numpy())
        kept = item_index >= 0
        forms = ids(data, "form")[kept]
        x = data["form_x"].values[kept]
        item_index = item_index[kept]
    else:
        if "bias_coef" in names:
            warn("The posterior does not hold the covariates' values, so pairs ignore bias_coef.")
        names = [name for name in names if name == "position_bias" and "judge" in draws[name].dims]
    source = draws if "judge" in draws.coords else data
    judges = ids(source, "judge") if "judge" in source.coords else pd.Index([DEFAULT_JUDGE])

    values = {"quality": flat(quality)}
    for name in names:
        array = flat(variable(posterior, name, *predictor.DIMS[name]))
        values |= {"log_sharpness": np.log(array)} if name == "sharpness" else {name: array}
    if native and "judge_coef" in draws:
        values["judge_coef"] = flat(variable(posterior, "judge_coef", "judge"))
    shapes = {name: a.shape[1:] for name, a in values.items()}
    laplace = group(posterior, "laplace")
    size = sum(a[0].size for a in values.values())
    if native and exact_moments(posterior, var_name) and laplace["mean"].size == size:
        terms = Gaussian(shapes, laplace["mean"].to_numpy(), laplace["cov"].to_numpy())
    else:
        terms = Gaussian.from_draws(values)
    is_reference = np.zeros(len(judges), bool)
    if native:
        is_reference = judges.isin(ids(data, "judge")[data["trusted"].to_numpy()])
    return QualityPosterior(terms, item_index, x, is_reference), forms, judges
