"""What each layer of a model's code executes under QEMU."""

from collections.abc import Sequence

from pvc.backend.compiled import LayerCost
from pvc.device.code import ModelCode
from pvc.device.meter import Counts
from pvc.evaluate.execute import execute
from pvc.platforms.selftest import pattern_inputs


def profile(code: ModelCode, layers: Sequence[LayerCost], core: str) -> tuple[Counts, list[Counts]]:
    """The whole inference, and each layer. The counts hardly depend on the input."""
    inputs = pattern_inputs(code.inputs)
    symbols = [layer.symbol for layer in layers]
    reading = execute(code, core, [inputs], metered=True, symbols=symbols, timeout=3600).reading
    assert reading
    return reading.total, [reading.by_symbol[symbol] for symbol in symbols]
