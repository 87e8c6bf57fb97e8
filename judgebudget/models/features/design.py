"""Features as a regression, by which like items are of like quality.

    quality ~ Normal(0, spread^2 (sum_f share_f K_f + (1 - sum_f share_f) I))

K_f = C_f C_f' is a feature's similarity between items, with a mean diagonal of 1. Its components
C_f are a group's indicators, a standardised number, or the leading components of an embedding.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import orth

from judgebudget.errors import listing
from judgebudget.models.priors import Prior
from judgebudget.posterior.read import ids
from judgebudget.posterior.write import Dims, labels

GROUP = "groups"
# The features together are presumed to explain a third, and 19 times in 20 from 3% to 90%.
_ODDS, _LOGIT_SD = 0.5, 1.5
# In sds of quality. Judges mostly misjudge a group by less than this, and now and then by far more.
_GAP_SPREAD = Prior("HalfStudentT", nu=3, sigma=0.3)


@dataclass(frozen=True, eq=False)
class Feature:
    """Each item's `values`: its group's name, [item], or for any other `kind` [item, component]."""

    name: str
    kind: str
    values: np.ndarray

    @cached_property
    def codes(self) -> np.ndarray:
        """A number for each item's group."""
        return pd.factorize(self.values)[0]

    @cached_property
    def size(self) -> int:
        """The number of components."""
        return int(self.codes.max()) + 1 if self.kind == GROUP else self.values.shape[1]

    @cached_property
    def height(self) -> float:
        """What a group's indicator is in place of 1, so that centred it has a variance of 1."""
        share = np.bincount(self.codes) / len(self.codes)
        return float((1 - share @ share) ** -0.5)

    def times(self, coefs: Any) -> Any:
        """Multiply the components by coefficients, from [..., component] to [..., item]."""
        if self.kind == GROUP:
            return self.height * coefs[..., self.codes]
        return coefs @ self.values.T


@dataclass(frozen=True, eq=False)
class Features:
    """A model's features, and the items' standardised covariates `x`, [item, covariate]."""

    each: tuple[Feature, ...]
    x: np.ndarray

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [feature.name for feature in self.each]

    @cached_property
    def owner(self) -> np.ndarray:
        """Each component's feature, [component]."""
        return np.repeat(np.arange(len(self.each)), [feature.size for feature in self.each])

    @cached_property
    def _taken_out(self) -> np.ndarray:
        return orth(np.column_stack([np.ones(len(self.x)), self.x]))

    def raw_effects(self, coefs: Any) -> Any:
        """Sum all components times their coefficients, from [..., component] to [..., item]."""
        total, start = 0, 0
        for feature in self.each:
            total = total + feature.times(coefs[..., start : start + feature.size])
            start += feature.size
        return total

    def effects(self, coefs: Any) -> Any:
        """Return the same, centred and uncorrelated with every covariate.

        A text shows its length, so it would otherwise bring back a bias that the model takes out.
        """
        total = self.raw_effects(coefs)
        return total - (total @ self._taken_out) @ self._taken_out.T

    @cached_property
    def matrix(self) -> np.ndarray:
        """The same as a matrix, [item, component]."""
        return self.effects(np.eye(len(self.owner))).T

    def default_priors(self) -> dict[str, Prior]:
        """Return the priors of the features' shares, and of their gaps."""
        logit = Prior("Normal", mu=np.log(_ODDS / len(self.each)), sigma=_LOGIT_SD)
        return {"feature_logit": logit, "gap_spread": _GAP_SPREAD}

    def variables(self, regressed: bool) -> Dims:
        """Return the variables that features add to a posterior, with their dims."""
        dims = dict.fromkeys(("feature_share", "feature_logit"), ("feature",))
        dims["feature_effect"] = ("item_id",)
        if regressed:
            dims |= {"gap_spread": ("feature",), "gap_effect": ("item_id",)}
        return dims

    def statement(self, regressed: bool) -> str:
        """Say how each feature was read."""
        read_as = []
        for feature in self.each:
            kind = f"{feature.size:,} groups" if feature.kind == GROUP else feature.kind
            read_as.append(f"{listing([feature.name])} ({kind})")
        stated = f"Items that are alike in {', '.join(read_as)} share evidence"
        if regressed:
            return f"{stated}, and the judges may misjudge them alike."
        return f"{stated}. A liking that the judges have for such items counts as quality."

    def to_dataset(self) -> xr.Dataset:
        """Store the features. Of a text, only its components are kept."""
        variables: dict[str, Any] = {
            f"feature_{n}": (
                ("item_id", f"feature_{n}_axis")[: feature.values.ndim],
                feature.values,
            )
            for n, feature in enumerate(self.each)
        }
        variables["feature_kind"] = "feature", labels(feature.kind for feature in self.each)
        variables["component_feature"] = "component", self.owner
        return xr.Dataset(variables, {"feature": labels(self.names)})


def stored_features(dataset: xr.Dataset) -> tuple[Feature, ...]:
    """Undo `Features.to_dataset`; there are none in a fit without features."""
    if "feature" not in dataset.coords:
        return ()
    kinds = dataset["feature_kind"].to_numpy().tolist()
    return tuple(
        Feature(name, kind, dataset[f"feature_{n}"].to_numpy())
        for n, (name, kind) in enumerate(zip(ids(dataset, "feature"), kinds))
    )


def joined(each: tuple[Feature, ...], x: np.ndarray) -> Features | None:
    """Return the features together, or None if there are none."""
    return Features(each, x) if each else None


def shares(logit: Any, xp: Any = np) -> Any:
    """Return each feature's share of the variance, from its log odds against the items' own."""
    odds = xp.exp(logit)
    return odds / (1 + odds.sum(axis=-1, keepdims=True))


def own_share(variables: Mapping[Any, Any]) -> Any:
    """Return the share of the variance that no feature explains, [..., 1]."""
    return 1 - variables["feature_share"].sum(axis=-1, keepdims=True)
