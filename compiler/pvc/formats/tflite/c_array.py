"""A tflite file that is spelt out as a C array, as `xxd -i` and TFLite Micro's examples have it."""

import re

from pvc.errors import Refusal

_COMMENT = re.compile(rb"/\*.*?(\*/|\Z)|//[^\n]*", re.DOTALL)
_BRACES = re.compile(rb"\{([^{}]*)\}")
_ITEM = re.compile(rb"0[xX][0-9a-fA-F]{1,2}|-?\d{1,3}")
_SHORTEST = 8


def array_in(source: bytes) -> bytes:
    """The bytes of the one array that holds a model."""
    arrays = (_bytes(found[1]) for found in _BRACES.finditer(_COMMENT.sub(b" ", source)))
    models = list(dict.fromkeys(array for array in arrays if array[4:8] == b"TFL3"))
    if len(models) > 1:
        raise Refusal(f"this C file holds {len(models)} models. Give each a file of its own")
    if not models:
        raise Refusal(
            "this is C, with no whole array of a tflite model's bytes. If it is a header, give "
            "the .c, .cc or .cpp file that has the array"
        )
    return models[0]


def _bytes(body: bytes) -> bytes:
    items = body.replace(b",", b" ").replace(b"\\", b" ").split()
    if len(items) < _SHORTEST or not all(map(_ITEM.fullmatch, set(items))):
        return b""
    values = {item: int(item, 16 if b"x" in item.lower() else 10) % 256 for item in set(items)}
    return bytes(map(values.__getitem__, items))
