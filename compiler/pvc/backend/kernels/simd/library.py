"""The C that every SIMD kernel starts from, and the constants that it reads."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pvc.backend.core import Core
from pvc.backend.kernels.context import Address, Context
from pvc.backend.kernels.kernel_set import folder_of
from pvc.backend.kernels.packing import as_bytes
from pvc.ir.graph import Array
from pvc.ir.ops import Multiplier

LANES = 8  # channels in the C type `Sums`
VECTOR_BYTES = 16
SCALES_BYTES = 224


def simd_sets(core: Core) -> list[str]:
    """Those of a core's kernel sets that are built on these kernels."""
    return [name for name in core.kernel_sets if (folder_of(name) / "templates/simd.c").exists()]


def use_simd(context: Context, *libraries: str) -> None:
    """The source gets the operations of each of the core's sets, and a compiler keeps one."""
    context.uses("simd_types")
    for name in simd_sets(context.module.core):
        context.module.libraries.setdefault(folder_of(name) / "templates/simd.c", 0)
    context.uses("simd_plain", *libraries)


def operands(context: Context) -> list[Address]:
    """The sources, as `operand_row` takes them."""
    return [replace(one, block=-1) if one.block is None else one for one in context.sources]


def packed_scales(
    bias: ArrayLike,
    mantissa: ArrayLike,
    left: ArrayLike,
    right: ArrayLike,
    weight_sums: ArrayLike = 0,
) -> Array:
    """The C struct `Scales` for each row of eight channels. The arguments broadcast."""
    columns = np.broadcast_arrays(bias, mantissa, left, right, weight_sums, np.zeros((1, LANES)))
    bias, mantissa, left, right, weight_sums, _ = (one.astype(np.int64) for one in columns)
    left, right = left.clip(0, 31), right.clip(0, 31)
    words = np.stack([bias, mantissa, -right, left, bias - 128 * weight_sums], axis=1)
    halves = (1 << 30) + (1 << (30 + right))
    even_first = np.hstack([halves[:, ::2], halves[:, 1::2]])
    return np.hstack([as_bytes(words, "<i4"), as_bytes(even_first, "<i8")])


def uniform_scales(multiplier: Multiplier, bias: int = 0, left: int = 0) -> Array:
    """The same in each channel, after a further shift to the left."""
    mantissa, exponent = map(int, multiplier)
    return packed_scales(bias, mantissa, max(exponent, 0) + left, -exponent)
