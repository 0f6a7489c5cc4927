"""The intermediate representation: immutable graphs of NHWC tensors."""

from pvc.ir.graph import Array, Graph, Node, Quantization, Shape, Tensor

__all__ = ["Array", "Graph", "Node", "Quantization", "Shape", "Tensor"]
