"""What a tflite model comes in, and with: C arrays, Ultralytics's metadata, and inputs of bytes."""

import io
import json
import zipfile

import numpy as np
import pytest

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.formats.tflite import write_tflite
from pvc.ir.interpreter import run_graph
from support.graphs import random_graph, random_inputs
from support.litert import run_litert
from support.oracle import run_oracle
from support.tflite_files import Sheet

GRAPH = random_graph(1)
DATA = write_tflite(GRAPH)
LICENCE = "/* A licence { 1, 2 } that is long. */\r\n" * 30


def listed(form, data=DATA):
    return ", ".join(map(form.format, data))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("model.h", f"unsigned char net[] = {{\n{listed('0x{:02x}')}\n}};\nint net_len = 1;"),
        (
            "MODEL.CC",
            f"{LICENCE}namespace {{ alignas(8) const char m[]={{{listed('0X{:X}')},}}; }}",
        ),
        ("net.ino", f"int pins[] = {{1, 2}};\nbyte net[] = {{ // model\n{listed('{}')} }};"),
        ("model.txt", f"const uint8_t net[] PROGMEM = {{{listed('0x{:02x}')}}};"),
    ],
    ids=lambda value: value[:8],
)
def test_a_c_array(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    inputs = random_inputs(GRAPH)
    ours = run_graph(load_model(tmp_path / name).graph, inputs)
    for found, wanted in zip(ours, run_oracle(DATA, inputs), strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("extern const unsigned char net[];", "give the .c, .cc or .cpp file"),
        (f"char a[] = {{{listed('{}')}}}, b[] = {{{listed('{}')}, 0}};", "holds 2 models"),
        (f"char a[] = {{{listed('{}', DATA[:99])}}};", "cut short"),
    ],
    ids=lambda value: value[:8],
)
def test_c_without_one_whole_model(tmp_path, text, cause):
    (tmp_path / "model.h").write_text(text)
    with pytest.raises(Refusal, match=cause):
        load_model(tmp_path / "model.h")


@pytest.mark.parametrize(
    ("name", "spell"), [("temp_meta.txt", repr), ("metadata.json", json.dumps)]
)
def test_ultralytics_metadata(tmp_path, name, spell):
    packed = io.BytesIO(DATA)
    with zipfile.ZipFile(packed, "a") as archive:
        entries = {"author": "Ultralytics", "stride": 32, "names": {0: "cup", 1: "Ann's mug"}}
        archive.writestr(name, spell(entries))
    (tmp_path / "best.tflite").write_bytes(packed.getvalue())
    loaded = load_model(tmp_path / "best.tflite")
    assert (loaded.labels, loaded.metadata["stride"]) == (("cup", "Ann's mug"), 32)
    assert loaded.preprocessing == {"pixel_range": (0, 1)}


def test_an_input_of_plain_bytes_is_an_image_from_0_to_255(tmp_path):
    s = Sheet((1, 16, 16, 1), "UINT8")
    y = s("QUANTIZE", s("CAST", s.x, kind="FLOAT32"), kind="INT8", scale=(1.5, -100))
    data = s.bytes(s("RELU", y))
    (tmp_path / "net.tflite").write_bytes(data)
    loaded, x = load_model(tmp_path / "net.tflite"), np.arange(256, dtype="u1").reshape(s.x.shape)
    assert loaded.preprocessing == {"pixel_range": (0, 255)}
    np.testing.assert_array_equal(run_graph(loaded.graph, [x]), run_litert(data, x))
