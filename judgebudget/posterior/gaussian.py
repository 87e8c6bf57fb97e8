"""A joint normal distribution over named arrays."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr


def layout(shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Return where each array's entries stand once all are flattened and joined."""
    index = {}
    start = 0
    for name, shape in shapes.items():
        index[name] = np.arange(start, start + math.prod(shape)).reshape(shape)
        start += math.prod(shape)
    return index


@dataclass(frozen=True)
class Gaussian:
    """Mean and covariance of several arrays, flattened and joined in the order of `shapes`."""

    shapes: dict[str, tuple[int, ...]]
    mean: np.ndarray
    cov: np.ndarray

    @cached_property
    def index(self) -> dict[str, np.ndarray]:
        """Each array's positions in the joint vector, in the array's own shape."""
        return layout(self.shapes)

    @classmethod
    def from_draws(cls, draws: dict[str, np.ndarray]) -> "Gaussian":
        """Match the moments of draws, whose first axis is the draw."""
        flat = np.hstack([values.reshape(len(values), -1) for values in draws.values()])
        shapes = {name: values.shape[1:] for name, values in draws.items()}
        return cls(shapes, flat.mean(axis=0), np.atleast_2d(np.cov(flat, rowvar=False, ddof=0)))

    def to_dataset(self) -> xr.Dataset:
        """Store the moments, with the name of the array that each entry belongs to."""
        names = np.repeat(list(self.shapes), [index.size for index in self.index.values()])
        return xr.Dataset(
            {"mean": ("parameter", self.mean), "cov": (("parameter", "parameter_2"), self.cov)},
            coords={"parameter_name": ("parameter", names.astype(object))},
        )
