"""Softmax."""

import numpy as np

from pvc import ops
from pvc.backend.kernels.layer import Computation, Kernel, Read, Store
from pvc.backend.kernels.nest import row_count
from pvc.backend.kernels.site import Site
from pvc.ir.graph import Node


def softmax(node: Node, source: Store) -> Computation:
    assert isinstance(node.op, ops.Softmax)
    rows, depth = row_count(node.output.shape), node.output.shape[-1]
    powers = np.trim_zeros(node.op.exponentials(node), "b")

    def write(site: Site) -> str:
        site.uses("softmax")
        fields = {"depth": depth, "powers": site.integers(powers), "reach": len(powers)}
        return site.call("softmax", "Softmax", fields)

    work = {"softmax.vector": source.size // depth, "softmax": source.size}
    kernel = Kernel("softmax", write, {"lookup.call": rows}, work, constants=4 * len(powers))
    return Computation(rows, (Read.of(source, rows, np.arange(rows)),), (kernel,))
