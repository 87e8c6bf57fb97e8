"""All that the PyMC model and the fast fit start from. It knows nothing of what is asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from judgebudget.io.checks import within_limit
from judgebudget.models.priors import FEWEST_TO_POOL, Prior
from judgebudget.models.scales import usual_scale, without_strays
from judgebudget.models.systems import design
from judgebudget.models.systems.design import LinearTerm, Terms
from judgebudget.models.systems.grid import Grid, one_hot
from judgebudget.models.systems.labels import (
    Contrasts,
    Labels,
    LabelSizes,
    describe_labels,
    labels_of,
    rater_contrasts,
    selection_weights,
)
from judgebudget.models.systems.likelihoods import LIKELIHOODS, Likelihood, Mixture, Observed
from judgebudget.models.systems.predictors import Predictor, directions, predictors

# Scores have a ceiling or a floor if this share of them is at that end.
_AT_ONE_END = 2 / 3
# The Bernoulli fit holds a dense row for each label. With more entries than this there are so many
# labels that a linear model has seen the rare outcomes too.
MOST_PROBIT_ENTRIES = 5_000_000
# With a smaller share of unlabelled answers, the groups' effects could not move any score.
_FEW_UNSEEN = 0.02


class MissingScores(NamedTuple):
    """For each answer: the `gaps` of the judges who did not score it, [answer, predictor].

    `chance` is that of their scores being high, [answer]. The `level` moves it, for each system, by
    the standard error of its mean.
    """

    gaps: np.ndarray
    chance: np.ndarray
    level: LinearTerm


@dataclass(frozen=True)
class LabelModel:
    """A grid, with the judges whose scores are the labels, and the terms that predict them."""

    grid: Grid
    reference: tuple[str, ...]
    given_scale: tuple[float, float] | None
    likelihood_name: str

    @cached_property
    def scoring(self) -> np.ndarray:
        """Marks the judges who have given a score."""
        return self.grid.calls.any(axis=1)

    @cached_property
    def has_reference(self) -> bool:
        """Whether there is a reference, and it has given a label."""
        return bool((self.scoring & self.grid.judges.isin(self.reference)).any())

    @cached_property
    def counted(self) -> np.ndarray:
        """Marks the judges whose scores are the labels: the reference, or else all."""
        if self.has_reference:
            return self.scoring & self.grid.judges.isin(self.reference)
        return self.scoring

    @cached_property
    def _scale_binds(self) -> bool:
        return self.given_scale is not None and (self.has_reference or not self.reference)

    @cached_property
    def labels(self) -> Labels:
        """The observed labels."""
        may_rescale = not (self.has_reference or self._scale_binds)
        return labels_of(self.grid, self.counted, not self.has_reference, may_rescale)

    @cached_property
    def is_labelled(self) -> np.ndarray:
        """Marks the answers that have a label."""
        seen = np.zeros(self.grid.n_answers, bool)
        seen[self.labels.answer] = True
        return seen

    @cached_property
    def labels_by_system(self) -> np.ndarray:
        """Each system's number of labels, in which a shared answer counts in part, [system]."""
        return self.grid.owners.T @ (1.0 * self.is_labelled)

    @cached_property
    def label_position(self) -> np.ndarray:
        """Where each answer stands among the labels, if it is `is_labelled`."""
        return self.is_labelled.cumsum() - 1

    @cached_property
    def scale(self) -> tuple[float, float] | None:
        """The labels' scale: as given, or 0 to 1 if they stay within that."""
        if self._scale_binds:
            return self.given_scale
        value = self.labels.value
        return (0.0, 1.0) if value.min() >= 0 and value.max() <= 1 else None

    @cached_property
    def sizes(self) -> LabelSizes:
        """The labels' mean, spread and increment."""
        return describe_labels(self.labels.value, self.scale or self.grade_ends)

    @cached_property
    def ends(self) -> tuple[float, float] | None:
        """The scale, or else the usual one that holds the labels, if there is one."""
        value = self.labels.value
        low, high = self.scale or usual_scale(value)
        usual = self.scale or (low in (0, 1) and high in (5, 10, 100))
        return (low, high) if usual and low <= value.min() and value.max() <= high else None

    @cached_property
    def grade_ends(self) -> tuple[float, float] | None:
        """The `ends`, unless they are guessed for labels from 0 up, which may be counts."""
        return self.ends if self.scale or (self.ends and self.ends[0] == 1) else None

    @cached_property
    def crowded_end(self) -> int:
        """1 if the labels have a ceiling, -1 if they have a floor, and else 0."""
        if self.ends is None:
            return 0
        y = (self.labels.value - self.ends[0]) / (self.ends[1] - self.ends[0])
        return int((y == 1).mean() >= _AT_ONE_END) - int((y == 0).mean() >= _AT_ONE_END)

    @cached_property
    def suits_bernoulli(self) -> bool:
        """Whether people pass and fail, or the judges' scores have a ceiling or a floor.

        Neither changes as labels arrive, so the likelihood does not either.
        """
        if not self.has_reference:
            return False
        grid = self.grid
        ratings = grid.ratings[self.counted[grid.ratings[:, 0].astype(int)], 3]
        single = grid.means[self.counted][grid.calls[self.counted] == 1]
        if self.ends == (0, 1) and np.isin(np.r_[ratings, single], (0, 0.5, 1)).all():
            return True
        given = [scores[~np.isnan(scores)] for scores in self.judge_scores]
        at_one_end = [max(np.mean(x == x.min()), np.mean(x == x.max())) for x in given]
        return bool(self.grade_ends and at_one_end and np.mean(at_one_end) >= _AT_ONE_END)

    @cached_property
    def levels(self) -> dict[str, LinearTerm]:
        """The nested random effects: of a prompt, and within it of one system's tries."""
        grid = self.grid
        levels = {"prompt": LinearTerm(one_hot(self.prompt, len(grid.prompts)), ("prompt",))}
        if self.has_reference and grid.trials and len(grid.systems) > 1:
            cells = one_hot(grid.cell[grid.first_try], len(grid.systems) * len(grid.prompts))
            levels["tries"] = LinearTerm(cells, ("system", "prompt"))
        return levels

    @cached_property
    def likelihood(self) -> Likelihood:
        """The one that was asked for, or that suits the labels."""
        name = self.likelihood_name
        answer = self.labels.answer
        entries = len(answer) * (len(self.grid.systems) + 20)
        if name == "auto":
            is_bernoulli = entries <= MOST_PROBIT_ENTRIES and self.suits_bernoulli
            name = "bernoulli" if is_bernoulli else "normal"
        if not LIKELIHOODS[name].linear:
            within_limit("labels times systems", entries, "Use likelihood='normal'.")
        x = np.array([predictor.values[answer] for predictor in self.predictors])
        x = x.reshape(-1, len(answer)).T
        levels = tuple(self.levels)
        return LIKELIHOODS[name].of(Observed(self.labels.value, x, self.sizes, self.ends, levels))

    @cached_property
    def y(self) -> np.ndarray:
        """The labels in the likelihood's units, [label]."""
        return (self.labels.value - self.likelihood.low) / self.likelihood.width

    @cached_property
    def judges(self) -> pd.Index:
        """The judges who predict the labels."""
        return self.grid.judges[self.scoring & ~self.counted]

    @cached_property
    def predictor_names(self) -> list[str]:
        """Those judges, and then the covariates."""
        return [*self.judges, *self.grid.covariates]

    @cached_property
    def judge_scores(self) -> list[np.ndarray]:
        """Their scores, [answer]. A stray one would set the unit and flatten all the others."""
        means = self.grid.means
        predicting = np.flatnonzero(self.scoring & ~self.counted)
        return [self.grid.by_answer(without_strays(means[judge])) for judge in predicting]

    @cached_property
    def predictors(self) -> list[Predictor]:
        """Their columns and the covariates', standardised and without gaps."""
        columns = [*self.judge_scores, *map(self.grid.by_answer, self.grid.x)]
        return predictors(self.grid, columns, self.is_labelled)

    @cached_property
    def direction(self) -> np.ndarray:
        """1 for a judge, -1 for a reversed one, and 0 for a covariate, [predictor]."""
        judges = self.predictors[: len(self.judges)]
        signs = directions(judges, self.labels.answer, self.labels.value, self.crowded_end)
        return np.r_[signs, np.zeros(len(self.grid.covariates))]

    @cached_property
    def categories(self) -> tuple[np.ndarray, np.ndarray]:
        """The categories' names, and each prompt's position among them."""
        code, names = pd.factorize(self.grid.category, sort=True)
        return names, code

    @cached_property
    def terms(self) -> Terms:
        """What predicts a label, less the `levels`. The rows are the answers."""
        grid = self.grid
        terms = {"intercept": LinearTerm(np.ones((grid.n_answers, 1)), ())}
        if self.has_reference and self.predictors:
            n_judges = len(self.judges)
            terms |= design.coefficient_terms(grid, self.predictors, n_judges, self.likelihood)
        terms["taste"] = LinearTerm(grid.owners, ("system",), spread="taste_spread")
        if 1 - self.is_labelled.mean() > _FEW_UNSEEN:
            if grid.shared_sets.shape[1]:
                terms["shared_effect"] = LinearTerm(grid.shared_sets, ("shared_set",))
            terms |= design.group_terms(grid, "category", self.categories[1])
            terms |= design.group_terms(grid, "cluster", grid.cluster)
        return terms

    @cached_property
    def answer_terms(self) -> Terms:
        """Those terms, with the random effects of the levels."""
        return self.terms | {f"{name}_effect": term for name, term in self.levels.items()}

    @cached_property
    def prompt(self) -> np.ndarray:
        """Each answer's prompt."""
        return self.grid.prompt[self.grid.first_try]

    @cached_property
    def nuisance(self) -> Terms:
        """What is in a label but not in the score: raters and biases. The rows are the labels."""
        terms = design.rater_terms(self.grid, self.labels, not self.has_reference)
        if self.predictors and not self.has_reference:
            x = np.array([predictor.values[self.labels.answer] for predictor in self.predictors])
            terms["bias_coef"] = LinearTerm(x.T, ("predictor",))
        return terms

    @cached_property
    def label_terms(self) -> Terms:
        """All terms of the observed labels."""
        return {n: term.rows(self.labels.answer) for n, term in self.terms.items()} | self.nuisance

    @cached_property
    def label_levels(self) -> Terms:
        """The levels' effects on the observed labels."""
        return {f"{n}_effect": term.rows(self.labels.answer) for n, term in self.levels.items()}

    @cached_property
    def weight(self) -> np.ndarray:
        """Each label's weight in the likelihood, [label]."""
        grid = self.grid
        answer = self.labels.answer
        weight = np.full(len(answer), self.likelihood.weight)
        if np.isnan(grid.chance).all():
            return weight
        # The model conditions on an answer's scores, so what follows from them needs no weight.
        columns = [predictor.values[answer] for predictor in self.predictors]
        x = np.array(columns).reshape(-1, len(answer)).T
        system = grid.system[grid.first_try[answer]]
        return weight * selection_weights(grid.by_answer(grid.chance)[answer], x, system)

    def log_likelihood(self, mean: Any, label: Any = None, xp: Any = np) -> Any:
        """Return each label's weighted log density, [..., label], under a non-linear likelihood."""
        likelihood: Any = self.likelihood
        return self.weight * likelihood.log_density(self.y if label is None else label, mean, xp)

    @cached_property
    def contrasts(self) -> Contrasts | None:
        """What shared answers say of the raters, in the likelihood's units."""
        ratings = self.labels.ratings
        if ratings is None:
            return None
        parts = [one_hot(ratings.rater, len(ratings.share))]
        if "rater_taste" in self.nuisance:
            parts.append(design.crossed_with(self.grid.owners[ratings.answer], parts[0]))
        width = self.likelihood.width
        ratings = ratings._replace(score=ratings.score / width)
        increment = describe_labels(ratings.score, None).increment
        contrasts = rater_contrasts(ratings, sparse.hstack(parts, format="csr"), increment)
        return contrasts if len(contrasts.value) else None

    @cached_property
    def repeat_variance(self) -> np.ndarray:
        """The variance of each label if its answer were judged again, [answer]."""
        grid = self.grid
        total = np.zeros(self.grid.n_answers)
        for judge in np.flatnonzero(self.counted & (grid.repeat_variance > 0)):
            calls = np.bincount(grid.identity, grid.calls[judge])
            width = np.ptp(usual_scale(grid.means[judge])) if self.labels.rescaled else 1
            total += (calls > 0) * grid.repeat_variance[judge] / width**2 / calls.clip(1)
        if not total.any():
            return total
        judges = sum(np.bincount(grid.identity, calls) > 0 for calls in grid.calls[self.counted])
        return total / np.maximum(judges, 1) ** 2

    @cached_property
    def missing(self) -> MissingScores | None:
        """The judges' missing scores, if there are any."""
        judges = self.predictors[: len(self.judges)]
        if not any(judge.missing.any() for judge in judges):
            return None
        gaps = np.zeros((self.grid.n_answers, len(self.predictors)))
        chance, se = np.zeros((2, self.grid.n_answers))
        for k, (judge, sign) in enumerate(zip(judges, self.direction)):
            gaps[:, k] = judge.missing * sign * judge.gap / self.likelihood.column(judge)[1]
            high = ((judge.values - judge.low) / judge.gap).clip(0, 1)
            chance += judge.missing * (high if sign > 0 else 1 - high)
            se += judge.missing * (self.grid.strata @ judge.level_se) / judge.gap
        count = np.count_nonzero(gaps, axis=1).clip(1)
        level = LinearTerm(sparse.diags_array(se / count) @ self.grid.owners, ("system",))
        return MissingScores(gaps, chance / count, level)

    def mixture(self, variables: Mapping[str, Any], rows: Any = slice(None)) -> Mixture | None:
        """Return the mixture over some answers' missing scores, from variables or from draws."""
        missing = self.missing
        if missing is None:
            return None
        return Mixture(variables["calibration"] @ missing.gaps[rows].T, missing.chance[rows])

    @cached_property
    def _has_unlabelled_system(self) -> bool:
        """Whether some system has answers that are its alone, and none of them has a label."""
        is_unshared = np.diff(self.grid.owners.indptr) == 1
        answers, labels = (
            self.grid.owners.T @ np.c_[is_unshared, is_unshared & self.is_labelled]
        ).T
        return self.has_reference and bool(((answers > 0) & (labels == 0)).any())

    @cached_property
    def default_priors(self) -> dict[str, Prior]:
        """The priors of the coefficients and the scales that this model has."""
        priors = self.likelihood.priors(self.direction)
        sd = self.likelihood.sd
        # In sds of a label. Real judges can fail on a whole category, and raters be far apart.
        spreads = {
            "category_spread": 0.4,
            "category_taste_spread": 0.4,
            "cluster_spread": 0.3,
            "cluster_taste_spread": 0.3,
            "rater_spread": 0.5,
            "rater_taste_spread": 0.2,
        }
        priors |= {n: Prior("HalfStudentT", nu=3, sigma=share * sd) for n, share in spreads.items()}
        # The answers that a change left alone may be quite unlike those that it touched.
        priors["shared_effect"] = Prior("Normal", mu=0, sigma=sd)
        n_labelled = np.count_nonzero(self.labels_by_system)
        if 1 < n_labelled < FEWEST_TO_POOL:
            # A change may flatter the judges by as much as labels vary, and zero is not favoured.
            priors["taste_spread"] = Prior("LogNormal", mu=np.log(sd), sigma=0.25)
        elif n_labelled >= FEWEST_TO_POOL and self._has_unlabelled_system:
            # That system's interval is nearly all this spread. Systems on which the judges happen
            # to be right must not put it at zero, so it stays within a few times its usual size.
            usual = priors["taste_spread"].parameters["sigma"]
            priors["taste_spread"] = Prior("LogNormal", mu=np.log(usual), sigma=0.5)
        present = [term.spread or name for name, term in self.label_terms.items()]
        return {name: priors[name] for name in (*present, *self.likelihood.scales)}

    @cached_property
    def coords(self) -> dict[str, Any]:
        """The coordinates of the variables' dims."""
        ratings = self.labels.ratings
        by_dim = {
            "system": self.grid.systems,
            "prompt": self.grid.prompts,
            "predictor": self.predictor_names,
            "category_id": self.categories[0],
            "cluster_id": range(self.grid.cluster.max() + 1),
            "shared_set": range(self.grid.shared_sets.shape[1]),
            "label_rater": () if ratings is None else ratings.names,
        }
        used = {"prompt", *(dim for term in self.label_terms.values() for dim in term.dims)}
        return {dim: names for dim, names in by_dim.items() if dim in used}

    @cached_property
    def parameters(self) -> dict[str, tuple[str, ...]]:
        """The model's own variables, without the likelihood's suffix, and their dims."""
        dims = {name: term.dims for name, term in self.label_terms.items()}
        dims |= {
            f"{name}_raw": term.dims
            for name, term in self.label_terms.items()
            if term.shares is not None
        }
        dims |= {f"{name}_effect": term.dims for name, term in self.levels.items()}
        dims |= {name: () for name in self.default_priors if name not in dims}
        if self.missing is not None:
            dims["missing_level"] = ("system",)
        return dims

    def shape(self, dims: tuple[str, ...]) -> list[int]:
        """Return the shape of a variable with these dims."""
        return [len(self.coords[dim]) for dim in dims]

    def stored_name(self, name: str) -> str:
        """Return a parameter's name in the posterior and among the priors."""
        unitless = name.endswith("_sd_ratio") or name == "missing_level"
        return name if unitless else name + self.likelihood.suffix
