"""Post-training quantisation of a float graph to int8."""

from pvc.quantize.blame import LayerLoss
from pvc.quantize.comparison import Comparison, compare
from pvc.quantize.quantizer import Quantized, needs_calibration, rough_int8, to_int8

__all__ = [
    "Comparison",
    "LayerLoss",
    "Quantized",
    "compare",
    "needs_calibration",
    "rough_int8",
    "to_int8",
]
