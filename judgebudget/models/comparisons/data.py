"""The rows, together with the terms that the model has for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from judgebudget import predictor
from judgebudget.models.comparisons.design import ItemDesign, Verdicts
from judgebudget.models.comparisons.rows import Rows
from judgebudget.models.priors import Prior
from judgebudget.models.term import Term
from judgebudget.posterior.read import arrays, ids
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
    """Everything that the PyMC model and the Laplace fit both start from.

    `trusted`, `deterministic` and `failed` are [judge]. The `verdicts` behind the rows, and the
    columns by which they are `described`, are stored apart; see `record`.
    """

    design: ItemDesign
    rows: Rows
    trusted: np.ndarray
    deterministic: np.ndarray
    failed: np.ndarray
    position: bool
    quirks: bool
    by_prompt: bool = False
    prompt_correlation: float = 0.0
    verdicts: Verdicts | None = None
    term: Term | None = None
    reference_worth: float = 1.0
    criterion: str = ""
    described: Mapping[str, Any] = field(default_factory=dict)

    @property
    def anchored(self) -> bool:
        """Whether a reference lets part of a covariate's effect be real quality."""
        return bool(self.trusted.any() and self.design.covariates)

    @cached_property
    def terms(self) -> Dims:
        """The variables of the linear predictor, with their dims."""
        absent = {
            "quality_coef": not self.anchored,
            "quirk": not self.quirks,
            "bias_coef": not self.design.covariates,
            "position_bias": not self.position,
            "sharpness": len(self.design.judges) == 1,
        }
        return {name: dims for name, dims in predictor.DIMS.items() if not absent.get(name)}

    def entries(self, rows: Rows) -> list[predictor.Entry]:
        """Return the design matrix of some rows."""
        item, ones = self.design.item_index, np.ones(len(rows.first))
        sides = [(item[rows.first], ones), (item[rows.second], -ones)]
        return predictor.entries(
            self.terms, rows.judge, sides, rows.difference, rows.order_known, self.design.item_x
        )

    def logits(self, variables: Mapping[Any, Any], which: Any = slice(None)) -> Any:
        """Return the logit of each row, or of some, with the user's term if there is one."""
        rows = self.rows.take(which)
        term = variables["term"][..., which] if "term" in variables else 0
        return predictor.logits(self.entries(rows), rows.judge, variables) + term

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
            attrs={"criterion": self.criterion},
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "ComparisonData":
        """Undo `to_dataset`."""
        a = arrays(dataset)
        items, forms, judges = (ids(dataset, dim) for dim in ("item_id", "form", "judge"))
        index = items.get_indexer(a["form_item"])
        names = tuple(ids(dataset, "covariate"))
        return cls(
            ItemDesign(items, forms, index, judges, names, a["form_x"], a["covariate_unit"]),
            Rows(*(a[f"row_{part.name}"] for part in fields(Rows))),
            **{name: a[name] for name in _BY_JUDGE} | {name: a[name].item() for name in _SCALARS},
        )
