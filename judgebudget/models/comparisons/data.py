"""The rows, together with the terms that the model has for them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.models.comparisons import predictor
from judgebudget.models.comparisons.design import ItemDesign, Verdicts
from judgebudget.models.comparisons.rows import Rows
from judgebudget.models.features.design import joined, stored_features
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
    # What judges share is mostly quality, but one time in twenty it may run against quality.
    "shared_coef": Prior("Normal", mu=0.8, sigma=0.5),
    # A judge's own opinion is presumed idle, and two sds away from being all quality.
    "judge_coef": Prior("Normal", mu=0, sigma=0.5),
    # Half the usual spread of qualities, with a tail for judges who see none of it.
    "residual_spread": Prior("HalfStudentT", nu=3, sigma=0.6),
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
    reference_efficiency: float = 1.0
    criterion: str = ""
    described: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_quality_coef(self) -> bool:
        """Whether a reference lets part of a covariate's effect be real quality."""
        return bool(self.trusted.any() and self.design.covariates)

    @property
    def regressed(self) -> bool:
        """Whether quality is a reference's view, and is regressed on other judges' views."""
        return bool(self.trusted.any() and not self.trusted.all())

    @cached_property
    def terms(self) -> Dims:
        """The variables of the linear predictor, with their dims."""
        absent = {
            "shared_view": not self.regressed,
            "quality_coef": not self.has_quality_coef,
            "quirk": not self.quirks,
            "bias_coef": not self.design.covariates,
            "position_bias": not self.position,
            "sharpness": len(self.design.judges) == 1,
        }
        return {name: dims for name, dims in predictor.DIMS.items() if not absent.get(name)}

    def entries(self, rows: Rows, terms: Collection[str]) -> list[predictor.Entry]:
        """Return the design matrix of some rows and terms."""
        item = self.design.item_index
        ones = np.ones(len(rows.first))
        sides = [(item[rows.first], ones), (item[rows.second], -ones)]
        return predictor.entries(
            terms,
            rows.judge,
            sides,
            rows.difference,
            rows.order_known,
            self.design.item_x,
            self.trusted,
        )

    def logits(self, variables: Mapping[Any, Any], which: Any = slice(None)) -> Any:
        """Return the logit of each row, or of some, with the user's term if there is one."""
        rows = self.rows.take(which)
        term = variables["term"][..., which] if "term" in variables else 0
        # Up to format 3 of the posterior, every judge saw quality itself.
        variables = {"shared_view": variables["quality"], **variables}
        return predictor.logits(self.entries(rows, self.terms), rows.judge, variables) + term

    def real_effects(self, variables: Mapping[Any, Any]) -> Any:
        """Return the part of quality and of the shared view that is covariates', [..., item]."""
        if not self.has_quality_coef:
            return 0
        item_x = self.design.item_x
        return variables["quality_coef"] @ (item_x - item_x.mean(axis=0)).T

    def regression(self, variables: Mapping[Any, Any]) -> Any:
        """Return what the other judges' views lead one to expect of quality, [..., item]."""
        real = self.real_effects(variables)
        expected = real + variables["shared_coef"][..., None] * (variables["shared_view"] - real)
        if self.quirks:
            expected += (variables["judge_coef"][..., None] * variables["quirk"]).sum(-2)
        return expected + variables["gap_effect"] if self.design.features else expected

    def shape(self, dims: tuple[str, ...]) -> tuple[int, ...]:
        """Return the shape of an array with these dims."""
        design = self.design
        sizes = {"item_id": design.items, "judge": design.judges, "covariate": design.covariates}
        return tuple(len(sizes[dim]) for dim in dims)

    def to_dataset(self) -> xr.Dataset:
        """Store everything under the posterior's coordinates."""
        design = self.design
        rows = {part.name: getattr(self.rows, part.name) for part in fields(self.rows)}
        stored = xr.Dataset(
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
        if design.prompt is not None:
            stored["item_prompt"] = "item_id", design.prompt
        return stored.assign(design.features.to_dataset()) if design.features else stored

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "ComparisonData":
        """Undo `to_dataset`."""
        a = arrays(dataset)
        items, forms, judges = (ids(dataset, dim) for dim in ("item_id", "form", "judge"))
        index = items.get_indexer(a["form_item"])
        names = tuple(ids(dataset, "covariate"))
        design = ItemDesign(items, forms, index, judges, names, a["form_x"], a["covariate_unit"])
        features = joined(stored_features(dataset), design.item_x)
        return cls(
            replace(design, features=features, prompt=a.get("item_prompt")),
            Rows(*(a[f"row_{part.name}"] for part in fields(Rows))),
            **{name: a[name] for name in _BY_JUDGE} | {name: a[name].item() for name in _SCALARS},
        )
