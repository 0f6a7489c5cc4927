"""A report in a few lines. The terminal and `report.html` both show these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pvc.common.units import (
    counted,
    format_count,
    format_range,
    format_shape,
    format_size,
    format_time,
    short_name,
)
from pvc.project.report import FrameTime, Report
from pvc.runtime.app import TensorSpec
from pvc.vision import Preprocessing

_SHOWN = 8
_BAR = 10
_HOSTED_RAM = "weights and activations, without ONNX Runtime's own"


@dataclass(frozen=True)
class Gauge:
    name: str
    value: str
    budget: str | None
    share: float | None  # of the budget
    detail: str


def _some(words: Sequence[str]) -> str:
    more = f" and {len(words) - _SHOWN:,} more" if len(words) > _SHOWN else ""
    return ", ".join(words[:_SHOWN]) + more


def describe_ends(ends: Sequence[TensorSpec]) -> str:
    """Several go by their names, as a converter may have changed their order."""
    names = [f"{short_name(end.name)!r} " if len(ends) > 1 else "" for end in ends]
    pairs = zip(names, ends, strict=True)
    return _some([f"{name}{format_shape(end.shape)} {end.dtype}" for name, end in pairs])


def describe_pixels(spec: Preprocessing) -> str:
    """All of it, defaults included."""
    parts = [spec.channel_order.upper() if spec.channels == 3 else "grey"]
    if spec.region != Preprocessing.region:
        left, top, right, bottom = (f"{100 * share:.3g}%" for share in spec.region)
        parts.append(f"{left} to {right} across, {top} to {bottom} down")
    parts.append({"crop": "centre crop", "stretch": "stretched"}.get(spec.resize, spec.resize))
    if spec.binarize != "off":
        parts.append(f"binarised ({spec.binarize})")
    parts.append(f"pixels {format_range(spec.pixel_range)}")
    for key in ("mean", "std"):
        if (values := getattr(spec, key)) != getattr(Preprocessing, key):
            parts.append(f"{key} " + " ".join(f"{value:g}" for value in values))
    return ", ".join(parts)


def _classes(labels: Sequence[str]) -> str:
    numbered = all(label.isdecimal() for label in labels)
    return _some(labels) + (" (--labels names them)" if numbered else "")


def _output(report: Report) -> str:
    summary = report.task.summary(report.labels, report.window, _classes)
    is_plain = report.labels and len(report.outputs) == 1
    return summary if is_plain else f"{describe_ends(report.outputs)}, {summary}"


def facts(report: Report) -> Iterator[tuple[str, str]]:
    runtime = "ONNX Runtime" if report.runtime == "onnx" else "C"
    yield "Model", f"{report.source_format} to {runtime}, {format_count(report.macs)} MACs"
    pixels = f"; {describe_pixels(report.preprocessing)}" if report.preprocessing else ""
    yield "Input", describe_ends(report.inputs) + pixels
    yield "Output", _output(report)
    if fidelity := report.fidelity:
        parts = [f"{fidelity.output_error:.2g} RMS from float on {fidelity.samples} samples"]
        if fidelity.agreement is not None:
            parts.append(f"the same answer on {fidelity.agreement:.1%}")
        if fidelity.worst_layer:
            parts.append(f"most is lost at {short_name(fidelity.worst_layer)!r}")
        yield "int8", "; ".join(parts)


def _bytes(name: str, used: int, budget: int | None, details: list[str]) -> Gauge:
    shown = None if budget is None else format_size(budget)
    return Gauge(
        name, format_size(used), shown, used / budget if budget else None, "; ".join(details)
    )


def gauges(report: Report) -> Iterator[Gauge]:
    ram, flash, latency = report.ram, report.flash, report.latency
    external = report.hardware.external_ram_name
    details = [counted(len(ram.blocks), "block") + " and the stack" if ram.blocks else _HOSTED_RAM]
    if ram.external:
        details.append(f"{format_size(ram.external)} in {external}")
    if ram.firmware:
        details.append(f"firmware {format_size(ram.firmware)} more")
    yield _bytes("RAM", ram.total, ram.budget, details)
    details = [f"weights {format_size(flash.weights)}"]
    if flash.firmware:
        details.append(f"firmware {format_size(flash.firmware)} more")
    yield _bytes("Flash", flash.total, flash.budget, details)
    # A computer's own time is for `pvc run` to measure, unless a budget holds the modelled one.
    if latency and (report.target != "host" or latency.budget_ms):
        details = [f"{latency.method}, at {report.hardware.clock_mhz} MHz"]
        if latency.external_ms:
            details.append(f"{external} costs {format_time(latency.external_ms)} of it")
        if latency.two_core_ms:
            details.append(f"{format_time(latency.two_core_ms)} on two cores")
        budget = latency.budget_ms
        shown, share = (format_time(budget), latency.ms / budget) if budget else (None, None)
        yield Gauge("Latency", format_time(latency.ms), shown, share, "; ".join(details))
    if frame := report.frame:
        yield Gauge("Frame", format_time(frame.ms), None, None, _frame_details(frame))


def _frame_details(frame: FrameTime) -> str:
    parts = (
        f"preprocessing {format_time(frame.preprocess_ms)}, model {format_time(frame.model_ms)}, "
        f"decoding {format_time(frame.decode_ms)}"
    )
    if frame.camera_fps is None:
        limit = "if the sensor gives as many"
    elif frame.fps < round(frame.camera_fps, 2):
        limit = f"of the camera's {frame.camera_fps:.3g}"
    else:
        limit = "all that the camera gives"
    return f"{frame.method}: {parts}; {frame.fps:.3g} frames a second, {limit}"


def _gauge_line(gauge: Gauge) -> str:
    if gauge.share is None:
        return f"{gauge.value:>10}  {gauge.detail}"
    bar = "#" * min(round(gauge.share * _BAR), _BAR)
    return (
        f"{gauge.value:>10}  [{bar:.<{_BAR}}] {gauge.share:.0%} of {gauge.budget}; {gauge.detail}"
    )


def summary_rows(report: Report) -> list[tuple[str, str]]:
    return [
        *facts(report),
        *((gauge.name, _gauge_line(gauge)) for gauge in gauges(report)),
        *(("Note", note) for note in report.notes),
        *(("Warning", warning) for warning in report.warnings),
    ]
