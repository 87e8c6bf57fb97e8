"""The rows, together with the terms that the model has for them."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.models.comparisons.design import ItemDesign
from judgebudget.models.comparisons.rows import Rows
from judgebudget.models.priors import Prior
from judgebudget.posterior.read import ids
from judgebudget.posterior.write import Dims, labels

_BY_JUDGE = ("trusted", "deterministic", "failed")
_SCALARS = ("position", "quirks", "by_prompt", "prompt_correlation")
DEFAULT_PRIORS = {
    "quality_spread": Prior("LogNormal", mu=np.log(1.25), sigma=0.5),
    "quality_coef": Prior("Normal", mu=0, sigma=0.75),
    "bias_coef": Prior("Normal", mu=0, sigma=1),
    "position_bias": Prior("Normal", mu=0, sigma=1),
    "sharpness": Prior("LogNormal", mu=0, sigma=0.4),
    "quirk_spread": Prior("LogNormal", mu=np.log(0.25), sigma=0.7),
}


@dataclass(frozen=True)
class ComparisonData:
    """Everything that the PyMC model and the Laplace fit both start from."""

    design: ItemDesign
    rows: Rows
    trusted: np.ndarray
    deterministic: np.ndarray
    failed: np.ndarray
    position: bool
    quirks: bool
    by_prompt: bool = False
    prompt_correlation: float = 0.0

    @property
    def anchored(self) -> bool:
        """Whether a reference lets part of a covariate's effect be real quality."""
        return bool(self.trusted.any() and self.design.covariates)

    @cached_property
    def terms(self) -> Dims:
        """The variables of the linear predictor, with their dims."""
        several = len(self.design.judges) > 1
        present = {
            "quality": (True, ("item_id",)),
            "quality_coef": (self.anchored, ("covariate",)),
            "quirk": (self.quirks, ("judge", "item_id")),
            "bias_coef": (bool(self.design.covariates), ("judge", "covariate")),
            "position_bias": (self.position, ("judge",)),
            "sharpness": (several, ("judge",)),
        }
        return {name: dims for name, (wanted, dims) in present.items() if wanted}

    def shape(self, dims: tuple[str, ...]) -> tuple[int, ...]:
        """Return the shape of an array with these dims."""
        design = self.design
        sizes = {"item_id": design.items, "judge": design.judges, "covariate": design.covariates}
        return tuple(len(sizes[dim]) for dim in dims)

    def to_dataset(self) -> xr.Dataset:
        """Store everything under the posterior's coordinates."""
        design = self.design
        rows = {part.name: getattr(self.rows, part.name) for part in fields(self.rows)}
        return xr.Dataset(
            {f"row_{name}": (("row", "covariate")[: a.ndim], a) for name, a in rows.items()}
            | {name: ("judge", getattr(self, name)) for name in _BY_JUDGE}
            | {name: getattr(self, name) for name in _SCALARS}
            | {
                "form_item": ("form", labels(design.items[design.item_index])),
                "form_x": (("form", "covariate"), design.x),
                "covariate_unit": ("covariate", design.unit),
            },
            coords={
                "item_id": labels(design.items),
                "form": labels(design.forms),
                "judge": labels(design.judges),
                "covariate": np.array(design.covariates, dtype=str),
            },
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "ComparisonData":
        """Undo `to_dataset`."""
        a: dict[Any, Any] = {name: array.to_numpy() for name, array in dataset.data_vars.items()}
        items, forms, judges, names = (
            ids(dataset, d) for d in ("item_id", "form", "judge", "covariate")
        )
        return cls(
            ItemDesign(
                items,
                forms,
                items.get_indexer(a["form_item"]),
                judges,
                tuple(names),
                a["form_x"],
                a["covariate_unit"],
            ),
            Rows(*(a[f"row_{part.name}"] for part in fields(Rows))),
            **{name: a[name] for name in _BY_JUDGE} | {name: a[name].item() for name in _SCALARS},
        )
