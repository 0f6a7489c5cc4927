"""Unpacks a sparse tensor: each level of its traversal is dense, or lists its indices as in CSR."""

import math
from typing import Any

import numpy as np
import tflite

from pvc.ir import Array, Shape
from pvc.ir.ops.base import require

_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}
_DAMAGED = "its sparse weights are damaged. Copy or download the file again"


def densified(values: Array, shape: Shape, sparsity: Any) -> Array:
    order = np.ravel(sparsity.TraversalOrderAsNumpy()).tolist()
    blocked = np.ravel(sparsity.BlockMapAsNumpy()).tolist() if sparsity.BlockMapLength() else []
    count = len(shape) + len(blocked)
    require(
        sorted(order) == list(range(count)) == list(range(sparsity.DimMetadataLength())), _DAMAGED
    )
    require(len(set(blocked) & set(range(len(shape)))) == len(blocked), _DAMAGED)
    levels = [sparsity.DimMetadata(level) for level in range(count)]

    # A blocked axis is two: which block, and the place in it.
    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis in blocked:
        block = levels[order.index(len(sizes))].DenseSize()
        require(block > 0 and shape[axis] % block == 0, _DAMAGED)
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis], strides[axis] = shape[axis] // block, strides[axis] * block

    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.Format() == tflite.DimensionType.DENSE:
            places = (places[:, None] + np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        counts = np.diff(_vector(level.ArraySegmentsType(), level.ArraySegments()))
        indices = _vector(level.ArrayIndicesType(), level.ArrayIndices())
        require(len(counts) == len(places) and counts.sum() == len(indices), _DAMAGED)
        require(((counts >= 0) & (counts <= sizes[axis])).all(), _DAMAGED)
        require(((indices >= 0) & (indices < sizes[axis])).all(), _DAMAGED)
        places = places.repeat(counts) + indices * strides[axis]
    require(len(places) <= len(values), _DAMAGED)
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values[: len(places)]
    return dense.reshape(shape)


def _vector(kind: int, stored: Any) -> Array:
    require(kind in _VECTORS and stored, _DAMAGED)
    table = _VECTORS[kind]()
    table.Init(stored.Bytes, stored.Pos)
    return np.asarray(table.ValuesAsNumpy() if table.ValuesLength() else [], np.int64)
