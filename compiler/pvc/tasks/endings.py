"""The last step before each output of a graph that decides what its values are."""

from pvc.ir import ops
from pvc.ir.graph import Graph, Node, Tensor
from pvc.tasks.task import Ending


def _is_log_softmax(graph: Graph, node: Node) -> bool:
    """Written as `log(softmax(x))`, or as `x - log(sum(exp(x)))`."""
    steps: list[type] = []
    last: Node | None = node
    while last and len(steps) < 4:
        steps.append(type(last.op))
        last = graph.producer.get(last.inputs[1 if isinstance(last.op, ops.Sub) else 0])
    return steps[:2] == [ops.Log, ops.Softmax] or steps == [ops.Sub, ops.Log, ops.Sum, ops.Exp]


def _ending_of(graph: Graph, output: Tensor) -> Ending:
    pooling = ops.Pool | ops.Mean | ops.ReduceMax  # of probabilities, these give probabilities
    node, is_pooled = graph.producer.get(output), False
    while node and isinstance(node.op, ops.Reshape | ops.Transpose | ops.Requantize | pooling):
        is_pooled |= isinstance(node.op, pooling)
        node = graph.producer.get(node.inputs[0])
    op = node and node.op
    if isinstance(op, ops.Softmax):
        return "softmax"
    if isinstance(op, ops.Logistic):
        return "sigmoid"
    if node and _is_log_softmax(graph, node):
        return "log_softmax"
    linear = ops.Weighted | ops.Additive | ops.Reduction | ops.Log
    return "linear" if is_pooled or isinstance(op, linear) else "other"


def endings_of(graph: Graph) -> tuple[Ending, ...]:
    return tuple(_ending_of(graph, output) for output in graph.outputs)
