"""Writes operators.md from the operators' own descriptions and constraints.

python docs/operators.py
"""

import inspect
import textwrap
from pathlib import Path

from pvc.formats.tflite.converters import CONVERTERS, SEARCHES
from pvc.formats.tflite.write import CODES
from pvc.ir import ops
from pvc.ir.verifier import GENERAL_CONSTRAINTS, rule

PAGE = Path(__file__).with_suffix(".md")
FAMILIES = {
    ops.Weighted: "Convolutions and dense layers",
    ops.Pool: "Pools",
    ops.Binary: "Operators on two tensors",
    ops.Reduction: "Reductions",
    ops.Resize: "Resizing",
    ops.Movement: "Moving values",
    ops.MatMul: "Products of matrices",
    ops.Softmax: "Softmax",
    ops.VectorFunction: "Other functions along the last axis",
    ops.PickBest: "Arg-max",
    ops.Tabulated: "Functions that become a table",
    ops.Unary: "Functions with a TFLite Micro kernel",
}
TEXT = """\
# Operators

<!-- Written by docs/operators.py. Change the operators, and run it again. -->

pvc translates every model to the operators on this page. Their tensors have fixed shapes, and
images have their channels last (NHWC). In int8, each gives the same bytes as TFLite Micro on
every target. [Models](models.md) lists the Keras layers and ONNX operators that pvc reads.

A model that breaks one of the rules below is refused, and the message names the rule, the layer and
the value. In a float model you can ignore the rules for int8, because the quantiser takes care of
them. An int8 model that breaks one is [requantised](quantisation.md#models-that-have-scales).

For all operators:

{general}

{families}

## In tflite files

{codes}

Those that have no row above are rewritten, or computed when the model is built:

| In the file | Becomes |
|---|---|
| SHAPE, RANK, FILL, CAST, PACK and arithmetic on shapes | Constants. An open batch is 1. |
| QUANTIZE and DEQUANTIZE at the ends | Nothing: the model takes and gives its integers. |
| FAKE_QUANT | Requantize and Clip, to the same steps and range. With more than 8 bits, only Clip. |
| CAST from 8 bits to float | The stored integers as numbers, whatever their scale. |
| Float functions of one tensor between DEQUANTIZE and QUANTIZE | One table. |
| TILE and BROADCAST_TO | ResizeNearest; one for Keras 3's `UpSampling2D`. |
| SPLIT, SPLIT_V, UNPACK, REVERSE_V2, MIRROR_PAD | Slice and Concat. |
| GATHER, GATHER_ND, DYNAMIC_UPDATE_SLICE at constant indices | Slice and Concat, or a resize. |
| ARG_MAX or ARG_MIN, arithmetic on its indices, and GATHER or GATHER_ND there | PickBest. |
| SELECT and the logical operators | Tables, Minimum and Maximum, on a mask of 0 and 1. |
| ADD_N | Add; in int8, the last value of a CumSum. |
| DENSIFY | Nothing: sparse weights are stored whole. |
| FULLY_CONNECTED with computed weights | MatMul. |
| DEPTH_TO_SPACE, SPACE_TO_DEPTH | Transpose. |
| SPACE_TO_BATCH_ND, a convolution, BATCH_TO_SPACE_ND | A dilated convolution. |
| BATCH_MATMUL with a constant matrix | FullyConnected. |
| PAD before a convolution | Its padding. |
| TRANSPOSE to channels-first and back | Nothing. |
| TRANSPOSE of a channels-first input or output | Nothing: the build has its channels last. |

Of TFLite Micro's int8 operators, pvc lacks those with state (SVDF, LSTM and variables), control
flow, REDUCE_ALL, and gathers at indices that are neither constant nor an arg-max's.

The dilated convolution is the one case where pvc departs from TFLite Micro's result for your file.
With an open batch, TensorFlow stores too small a shape for SPACE_TO_BATCH_ND's output, and TFLite
Micro goes by that shape. pvc computes the convolution that the model was trained with, and TFLite
Micro agrees on the build's own `model.int8.tflite`.

[The architecture](architecture.md#adding-an-operator) tells how to add an operator.
"""


def row(kind: type[ops.Operator]) -> str:
    rules = [rule(constraint) for constraint in kind.constraints]
    if kind.integer_constraints:
        rules += ["In int8:", *map(rule, kind.integer_constraints)]
    code = CODES[kind][0] if kind in CODES else "CAST, ADD, GATHER"
    meaning = " ".join(inspect.getdoc(kind).split())
    return f"| {kind.__name__} | {code} | {meaning} | {' '.join(rules)} |"


def page() -> str:
    kinds = [kind for kind in vars(ops).values() if inspect.isclass(kind)]
    left = [kind for kind in kinds if issubclass(kind, ops.Operator) and not kind.__subclasses__()]
    tables = []
    for family, title in FAMILIES.items():
        rows = [row(kind) for kind in left if issubclass(kind, family)]
        left = [kind for kind in left if not issubclass(kind, family)]
        head = f"## {title}\n\n| Operator | In tflite | Meaning | Rules |\n|---|---|---|---|"
        tables.append("\n".join([head, *rows]))
    assert not left, f"{left} belong to no family"
    return TEXT.format(
        general="\n".join(f"- {rule(constraint)}" for constraint in GENERAL_CONSTRAINTS),
        families="\n\n".join(tables),
        codes=textwrap.fill(f"pvc reads {', '.join(sorted([*CONVERTERS, *SEARCHES]))}.", 100),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
