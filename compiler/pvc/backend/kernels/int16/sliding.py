"""Depthwise 3x3 convolution, through sliding.c.

One channel's weights stay in registers while its window slides along a row. Each input byte is read
where it lies, once for the three outputs that take it, so there is no scratch.
"""

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.convolution import window_struct
from pvc.backend.kernels.int16.folding import folded
from pvc.backend.kernels.int16.instruction_set import InstructionSet
from pvc.backend.kernels.int16.requantize import BYTE_HEADROOM, requantizer_for
from pvc.backend.kernels.layer import Kernel, round_up

_TURN = 8  # outputs in each turn of the loop: a multiple of the period of the registers' roles
_PADDING_UNIT = 512  # bytes, so that layers share their rows of padding
_OFFSET_REACH = 256  # of a byte's load on the Xtensa


def sliding_kernel(conv: Conv, isa: InstructionSet) -> Kernel | None:
    plain = conv.window == (3, 3) and conv.stride[1] <= 2 and conv.dilation[1] == 1
    if not (conv.depthwise and plain and (exact := requantizer_for(conv, BYTE_HEADROOM))):
        return None
    requantizer = folded(conv, exact)
    taps = conv.weights[..., 0].astype(np.int32) << BYTE_HEADROOM
    biases = requantizer.biases(conv.bias_for(0), BYTE_HEADROOM)
    filters = isa.pack_sliding(taps, biases, requantizer)

    (height, width), channels = conv.size, conv.channels
    first, end = conv.inside(1)
    looped = max(int(first.max()), 1)  # the first output whose turn is like all later ones
    turns = max(int(end.min()) - looped, 0) // _TURN
    if turns < 2:
        looped, turns = width, 0
    top, bottom = conv.inside(0)
    padding = (
        round_up(conv.source[1] * channels, _PADDING_UNIT) if (bottom - top).min() < height else 0
    )

    def write(context: Context) -> str:
        routine = context.assembly(
            "sliding",
            "Slide",
            channels=channels,
            columns=conv.source[1],
            left=conv.padding[1],
            stride=conv.stride[1],
            zero_point=conv.zero_point,
            folded=requantizer.folded_shift,
            width=width,
            head=range(looped),
            body=range(looped, looped + _TURN),
            turns=turns,
            tail=range(looped + turns * _TURN, width),
        )
        context.uses("window_rows", "sliding")
        fields = {
            "window": window_struct(conv),
            "channels": channels,
            "padding": context.constant(np.full(padding, conv.zero_point, np.int8).tobytes()),
            "filters": context.constant(filters.tobytes()),
            "filter_bytes": filters.shape[1],
        }
        return context.call("slide", "Sliding", fields, routine)

    passes = height * channels
    columns = passes * min(conv.source[1], width * conv.stride[1] + 2)
    return Kernel(
        "sliding",
        write,
        {"sliding.call": height},
        {
            "sliding.channel": passes,
            "sliding.turn": passes * turns,
            "sliding.output": passes * width,
            "sliding.column": columns,
            "sliding.advance": columns * min(channels / _OFFSET_REACH, 1),
            "sliding.addend": 0 if requantizer.folded_shift else passes * width,
        },
        constants=filters.size + padding,
    )
