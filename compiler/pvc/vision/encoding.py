"""How a model's input or output holds real numbers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Encoding:
    """`real = scale * (stored - zero_point)`."""

    dtype: str = "float32"
    scale: float = 1.0
    zero_point: int = 0

    @classmethod
    def of(cls, tensor: Any) -> Self:
        """That of a graph's tensor, or of an input or output in a report."""
        dtype = np.dtype(tensor.dtype)
        if dtype.kind == "f":
            return cls(dtype.name)
        return cls(dtype.name, float(tensor.scale), int(tensor.zero_point))

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    def encode(self, real: ArrayLike) -> Array:
        if self.is_float:
            return np.asarray(real, self.dtype)
        limits = np.iinfo(np.dtype(self.dtype))
        stored = np.rint(np.asarray(real, np.float64) / self.scale) + self.zero_point
        return np.asarray(np.clip(stored, limits.min, limits.max), self.dtype)

    def decode(self, stored: ArrayLike) -> Array:
        return (np.asarray(stored, np.float64) - self.zero_point) * self.scale


FLOAT = Encoding()
