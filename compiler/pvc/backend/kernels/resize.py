"""Resizing of an image."""

import numpy as np

from pvc import ops
from pvc.backend.kernels.layer import Computation, Kernel, Read, Store
from pvc.backend.kernels.movement import resample
from pvc.backend.kernels.site import Site
from pvc.ir.graph import Node


def nearest(node: Node, source: Store) -> Computation:
    assert isinstance(node.op, ops.ResizeNearest)
    _, height, width, channels = node.inputs[0].shape
    rows, columns = (node.op.sources(node, axis) for axis in (1, 2))
    return resample(source, height, rows * width * channels, columns * channels, channels)


def bilinear(node: Node, source: Store) -> Computation:
    assert isinstance(node.op, ops.ResizeBilinear)
    _, height, width, channels = node.output.shape
    rows, columns = (node.op.taps(node, axis) for axis in (1, 2))

    def write(site: Site) -> str:
        site.uses("bilinear")
        fields = {
            "rows": site.integers(np.stack(rows, axis=1)),
            "columns": site.integers(np.stack(columns, axis=1) * (channels, channels, 1)),
            "width": width,
            "channels": channels,
        }
        return site.call("resize_bilinear", "Bilinear", fields)

    work = {"bilinear.pixel": height * width, "bilinear": node.output.size}
    kernel = Kernel("bilinear", write, {"copy.call": height}, work, constants=12 * (height + width))
    read = Read.of(source, node.inputs[0].shape[1], rows.first, rows.second - rows.first + 1)
    return Computation(height, (read,), (kernel,))
