"""`report.html`: one file, with no script and nothing to fetch."""

from dataclasses import dataclass
from itertools import accumulate

from pvc.backend.compiled import LayerCost, Placement
from pvc.common.templating import render
from pvc.common.units import (
    counted,
    format_count,
    format_shape,
    format_size,
    format_time,
    short_name,
)
from pvc.project.report import Report
from pvc.project.summary import facts, gauges

_WIDTH, _HEIGHT = 900, 300
_MOST_TICKS = 24


@dataclass(frozen=True)
class Arena:
    """The chart: groups of layers from left to right, and the blocks' bytes from the bottom up."""

    report: Report
    starts: list[int]  # of each block, and the end of the last
    live: list[int]  # bytes, by group

    @classmethod
    def of(cls, report: Report) -> "Arena":
        live = [0] * (max(layer.group for layer in report.layers) + 1)
        for layer in report.layers:
            live[layer.group] = max(live[layer.group], layer.ram)
        return cls(report, list(accumulate(report.ram.blocks, initial=0)), live)

    @property
    def size(self) -> int:
        return self.starts[-1]

    @property
    def ticks(self) -> range:
        return range(0, len(self.live), -(-len(self.live) // _MOST_TICKS))

    def x(self, group: float) -> float:
        return round(min(max(group / len(self.live), 0), 1) * _WIDTH, 2)

    def y(self, address: int) -> float:
        return round((1 - address / max(self.size, 1)) * _HEIGHT, 2)

    def box(self, buffer: Placement) -> dict[str, float]:
        bottom = self.starts[buffer.block] + buffer.offset
        x, y = self.x(buffer.first_group), self.y(bottom + buffer.size)
        width, height = self.x(buffer.last_group + 1) - x, self.y(bottom) - y
        return {"x": x, "y": y, "width": round(width, 2), "height": round(height, 2)}

    @property
    def live_path(self) -> str:
        steps = (f"V{self.y(size)}H{self.x(group + 1)}" for group, size in enumerate(self.live))
        return f"M0 {self.y(self.live[0])}{''.join(steps)}"


@dataclass(frozen=True)
class Highlight:
    """A layer that the page names at its top, and marks in its table."""

    title: str
    layer: LayerCost
    figure: str


def _highlights(report: Report) -> list[Highlight]:
    if not (layers := report.layers):
        return []
    peak = max(layers, key=lambda layer: layer.ram)
    if sharing := sum(layer.group == peak.group for layer in layers) - 1:
        held = f"{format_size(peak.ram)}, with the {counted(sharing, 'other layer')} of its group"
    else:
        held = format_size(peak.ram)
    slowest = max(layers, key=lambda layer: (layer.cycles, layer.macs))
    if report.latency:
        share = slowest.cycles / (sum(layer.cycles for layer in layers) or 1)
        time = format_time(report.hardware.milliseconds(slowest.cycles))
        cost = f"{time}, {share:.0%} of the time ({report.latency.method})"
    else:
        cost = f"{format_count(slowest.macs)} MACs, the most; ONNX Runtime's time is not modelled"
    return [Highlight("RAM peak", peak, held), Highlight("Slowest", slowest, cost)]


def report_page(report: Report) -> str:
    return render(
        "report/report.html.j2",
        report=report,
        facts=list(facts(report)),
        gauges=list(gauges(report)),
        highlights=_highlights(report),
        arena=Arena.of(report) if report.layers and report.ram.blocks else None,
        most={
            key: max((getattr(layer, key) for layer in report.layers), default=0) or 1
            for key in ("macs", "cycles", "ram", "flash")
        },
        width=_WIDTH,
        height=_HEIGHT,
        short=short_name,
        size=format_size,
        time=format_time,
        count=format_count,
        shape=format_shape,
    )
