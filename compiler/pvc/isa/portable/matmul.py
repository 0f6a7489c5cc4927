"""The product of two computed matrices, in C."""

from dataclasses import replace

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Kernel
from pvc.backend.kernels.matmul import MatrixProduct, matmul_kernels

_LANES = 16  # of an AVX2 register


def kernels(product: MatrixProduct) -> list[Kernel]:
    return [replace(kernel, fallback=True) for kernel in matmul_kernels(product, _LANES, _dots)]


def _dots(context: Context, lanes: int) -> str:
    context.uses("dots")
    return "dots_vector"
