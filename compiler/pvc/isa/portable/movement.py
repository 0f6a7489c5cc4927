"""Copies and resizing, in C."""

import math

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Kernel, ceil_divide
from pvc.backend.kernels.movement import Copy, Move, Rearrangement, Resample
from pvc.backend.kernels.nest import turns_of
from pvc.backend.kernels.resize import Bilinear


def rearrangement(operation: Rearrangement) -> Kernel:
    pieces, fill = operation.pieces, operation.fill
    copies = [(len(piece.rows) * turns_of(piece.loops), piece.run) for piece in pieces]
    work = {
        "copy.call": operation.rows * len(pieces),
        "copy.fill": 0 if fill is None else operation.size,
        "copy.single": sum(count for count, run in copies if run == 1),
        "copy.run": sum(count for count, run in copies if run > 1),
        "copy.byte": sum(count * run for count, run in copies if run > 1),
    }
    return Kernel("copy", lambda context: context.step("copy", pieces=pieces, fill=fill), work)


def copy(operation: Copy) -> Kernel:
    rows, band = operation.rows, operation.band
    return Kernel(
        "copy",
        lambda context: context.step("duplicate", rows=rows, band=band),
        {"copy.call": ceil_divide(rows, band), "copy.byte": operation.reads[0].buffer.size},
        band=band,
    )


def move(operation: Move) -> Kernel:
    work = {"copy.call": 1, "move": operation.reads[0].buffer.size}
    return Kernel("move", lambda context: context.step("move"), work, reads_first=True)


def resample(operation: Resample) -> Kernel:
    height, width, channels = operation.rows, len(operation.columns), operation.channels

    def write(context: Context) -> str:
        rows = context.integers(np.stack([operation.reads[0].first, operation.offsets], axis=1))
        columns = context.integers(operation.columns)
        return context.step("resample", width=width, channels=channels, rows=rows, columns=columns)

    pixels = height * width
    return Kernel(
        "resample",
        write,
        {"copy.call": height},
        {"resample.pixel": pixels, "resample.word": pixels * channels // math.gcd(channels, 4)},
        constants=8 * height + 4 * width,
    )


def bilinear(operation: Bilinear) -> Kernel:
    height, width, channels = operation.rows, len(operation.column_taps), operation.channels

    def write(context: Context) -> str:
        context.uses("bilinear")
        fields = {
            "rows": context.integers(operation.row_taps),
            "columns": context.integers(operation.column_taps * (channels, channels, 1)),
            "width": width,
            "channels": channels,
        }
        return context.call("resize_bilinear", "Bilinear", fields)

    work = {"bilinear.pixel": height * width, "bilinear": height * width * channels}
    return Kernel("bilinear", write, {"copy.call": height}, work, constants=12 * (height + width))
