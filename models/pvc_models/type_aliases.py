"""Names for the types that the simulators, the networks and training pass to each other."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Pixels: TypeAlias = NDArray[np.uint8]
KerasModel: TypeAlias = Any  # Keras ships no types
Predict: TypeAlias = Callable[[NDArray[Any]], Any]  # gives an array, or a list with one per output
