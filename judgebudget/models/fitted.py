"""A posterior, with the model and the data that it records."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from judgebudget.errors import JudgeBudgetError
from judgebudget.models.restoring import restore
from judgebudget.posterior.read import arrays, group, one_criterion, settings

# A predictive check keeps this many draws and rows, which settles a p-value near 0.01 quickly.
_DRAWS, MOST_ROWS = 200, 30_000


@dataclass(frozen=True)
class FitContext:
    """A posterior, with the model and data that it records."""

    posterior: xr.DataTree

    def __post_init__(self) -> None:
        # Checks are about the whole fit, including what a campaign leaves out of its answer.
        if "left_out" in group(self.posterior, "posterior").attrs and isinstance(
            self.posterior, xr.DataTree
        ):
            object.__setattr__(self, "posterior", self.posterior.copy())
            del self.posterior["posterior"].attrs["left_out"]

    @cached_property
    def draws(self) -> xr.Dataset:
        """The posterior group."""
        draws = group(self.posterior, "posterior")
        if not {"chain", "draw"} <= set(draws.dims):
            raise JudgeBudgetError("This has no posterior group with the dims chain and draw.")
        return draws

    @property
    def laplace(self) -> bool:
        """Whether the draws come from the package's Laplace fit."""
        return "converged" in group(self.posterior, "laplace").attrs

    @cached_property
    def foreign_priors(self) -> bool:
        """Whether some prior came from another library, and so was not stored."""
        return None in settings(self.posterior).get("priors", {}).values()

    @cached_property
    def model(self) -> Any:
        """The model without its foreign priors; None if the draws are not wholly its own."""
        stored = settings(self.posterior)
        data = group(self.posterior, "constant_data")
        shared = [
            dim for dim in ("item_id", "system", "judge", "covariate") if dim in self.draws.dims
        ]
        if not stored or not all(
            dim in data and data[dim].equals(self.draws[dim]) for dim in shared
        ):
            return None
        if "form_item" in data and not data["form_item"].isin(data["item_id"]).all():
            return None
        return restore(stored | {"priors": {name: p for name, p in stored["priors"].items() if p}})

    @cached_property
    def data(self) -> Any:
        """The model's data."""
        if self.model is None:
            raise JudgeBudgetError("This needs a whole posterior from the package's `fit`.")
        return self.model.from_dataset(group(self.posterior, "constant_data"))

    @property
    def has_earlier_defaults(self) -> bool:
        """Whether a release with other default priors for such data made the fit."""
        # The format since which this kind of fit has had the present defaults.
        current_since = 4 if getattr(self.data, "regressed", False) else 3
        if self.model.job == "systems" or getattr(self.data, "has_unmeasured_noise", False):
            current_since = 5
        return self.posterior.attrs["judgebudget_format"] < current_since

    def thinned(self) -> dict[str, np.ndarray]:
        """Return some evenly spaced draws of each variable."""
        total = self.draws.sizes["chain"] * self.draws.sizes["draw"]
        return arrays(self.draws.isel(draw=slice(None, None, max(1, total // _DRAWS))))


def priors(posterior: xr.DataTree, *, criterion: str | None = None) -> dict[str, Any]:
    """Return the priors that a fit used, with the defaults as they were scaled to its data.

    Parameters
    ----------
    posterior : DataTree
    criterion : str, optional
        Needed if the fit has several.

    Returns
    -------
    dict
        A `Prior` for each name that ``priors=`` takes; None for one from another library.

    Examples
    --------
    >>> posterior = jb.SystemModel(reference="human").fit("eval.csv", random_seed=1)
    >>> in_use = jb.priors(posterior)
    """
    posterior = one_criterion(posterior, criterion)
    context = FitContext(posterior)
    if context.has_earlier_defaults:
        raise JudgeBudgetError("An earlier release made this fit, with other defaults: fit again.")
    foreign = {name: None for name, prior in settings(posterior)["priors"].items() if not prior}
    return context.model.all_priors(context.data) | foreign


def evenly(size: int, most: int) -> np.ndarray:
    """Return at most `most` evenly spaced positions."""
    return np.linspace(0, size - 1, min(size, most)).astype(int)
