import re
from pathlib import Path

import pytest

from pvc.cli.build import command
from pvc.common import units
from pvc.errors import Refusal
from pvc.platforms.registry import choose_board, load_board
from pvc.project.settings import Settings, load_settings, save_settings
from pvc.tasks.labels import read_labels

DATA = Path(__file__).parent / "data"


def written(tmp_path, content, name="pvc.toml"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def test_a_format_1_file_opens_and_survives_saving(tmp_path):
    settings = load_settings(DATA / "format-1.toml")
    assert settings.model == DATA / "models/net.onnx"
    assert (settings.ram, settings.flash, settings.latency) == (49152, 520000, 200)
    assert (settings.input_size, settings.threshold, settings.std) == ((120, 160), 0.6, (0.25,))
    assert (settings.camera.rotation, settings.uart.baud, settings.check.tolerance) == (
        90,
        9600,
        0.02,
    )
    save_settings(settings, tmp_path / "pvc.toml")
    assert load_settings(tmp_path).as_typed(DATA) == settings.as_typed(DATA)


def test_every_flag_has_a_key():
    assert {param.name for param in command.params} - {"as_json"} <= set(Settings.model_fields)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("window = 3\n\nlables = 'a'", "line 3: unknown key `lables`; did you mean `labels`"),
        (
            "[camera]\nflip = true\nmiror = true",
            "line 3: unknown key `miror`; did you mean `mirror`",
        ),
        ("[camera]\nram = 1", "line 2: `ram` belongs at the top"),
        ("mirror = true", "line 1: `mirror` belongs under [camera]"),
        (
            "\nboard = 'esp32-can'",
            "line 2: board: 'esp32-can' is no known board; did you mean `esp32cam`",
        ),
        ("board = 'esp32s3'", "did you mean `esp32s3-devkit`"),
        ("target = 'openmv'", "did you mean `openmv-h7`"),
        ("ram = 48KiB", "line 1, column 9) in 'ram = 48KiB'"),
        ("ram =\N{NO-BREAK SPACE}1", r"'ram =\xa01'"),
        ("ram = '48K'", "kB is 1,000 bytes"),
        ("ram = '49.152'", "leave out the separator"),
        ("latency = 200", "with its unit"),
        ("window = 0", "line 1: window"),
        ("threshold = 50", "a percentage"),
        ("std = [1, 0, 1]", "above 0"),
        ("name = 'my net'", "not a C prefix"),
        ("format = 2", "upgrade pvc"),
        ("ram = 1\nRAM = 2", "set twice"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("ram = 1".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(Refusal, match=re.escape(message)):
        load_settings(written(tmp_path, text))


def test_a_file_typed_on_windows_reads_like_a_clean_one(tmp_path):
    typed = "\ufeffModel = 'nets\\a.onnx'\r\nPixel-Range = [0, 1]\r\n\r\nTARGET = ' OpenMV_H7'\r\n"
    clean = 'model = "nets/a.onnx"\npixel_range = "0:1"\ntarget = "openmv-h7"\n'
    assert load_settings(written(tmp_path, typed)) == load_settings(written(tmp_path, clean))


@pytest.mark.parametrize(
    ("text", "size"),
    [("49152", 49152), ("48KiB", 49152), ("520kB", 520_000), ("4 mb", 4_000_000), ("1.5KiB", 1536)],
)
def test_sizes(text, size):
    assert units.parse_size(text) == size


def test_a_flag_for_target_or_board_overrules_the_key_for_the_other():
    settings = Settings(target="esp32", board="xiao-s3")

    def board(**flags):
        flagged = settings.with_flags(**flags)
        return choose_board(flagged.target, flagged.board).name

    assert [board(), board(target="esp32")] == ["xiao-s3", "xiao-s3"]
    assert [board(target="pi"), board(board="H7")] == ["pi4", "h7"]
    with pytest.raises(Refusal, match="those for pi are pi4"):
        board(target="pi", board="h7")


def test_a_users_board_extends_a_built_in_one(tmp_path):
    path = written(tmp_path, 'extends = "ESP32-CAM"\n[esp32.camera]\nxclk = 2\n', "mine.toml")
    board = load_board(path)
    assert (board.name, board.esp32.camera.xclk, board.esp32.camera.sda) == ("mine", 2, 26)
    path.write_text('extends = "esp32cam"\n[esp32.camera]\nxclck = 4\n')
    with pytest.raises(Refusal, match="line 3: unknown key `xclck`; did you mean `xclk`"):
        load_board(path)


def test_a_board_that_gives_one_pin_two_jobs_is_refused(tmp_path):
    path = written(tmp_path, 'extends = "esp32cam"\n[esp32.camera]\nxclk = 4\n', "mine.toml")
    with pytest.raises(Refusal, match=r"GPIO 4 is both camera\.xclk and lamp_pin"):
        load_board(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "left\nno line\ncafé"),
        ("a.txt", "\ufeff left \r\n\r\nno line\r\ncafe\u0301\r\n\r\n"),
        ("a.txt", "left\rno line\rcafé\r"),
        ("a.txt", "0 left\n2 café\n1 no line\n"),
        ("a.txt", "left, no line, café\n"),
        ("a.txt", "left\tno line\tcafé"),
        ("a.csv", 'Index;Label\n0;left\n1;"no line"\n;\n2;café\n'),
        ("a.csv", "no line,1\nleft,0\ncafé,2"),
        ("a.csv", '"0","left"\n"1","no line"\n"2","café"'),
        ("a.csv", "Classes\nindex,mid,display_name\n0,/m/9,left\n1,/m/8,no line\n2,/m/7,café"),
        ("a.tsv", "left\tno line\tcafé"),
        ("a.CSV", 'left,\n"no line",\ncafé,\n,\n'),
        ("a.json", '["left", "no line", "caf\\u00e9"]'),
        ("a.json", '{"no line": 1, "café": 2, "left": 0}'),
        ("a.json", '{"1": "no line", "2": "café", "0": "left"}'),
    ],
)
def test_labels_as_people_save_them(tmp_path, name, text):
    assert read_labels(written(tmp_path, text, name)) == ("left", "no line", "café")


@pytest.mark.parametrize(
    "labels", [("1 euro", "tench, Tinca tinca", ","), ("0 fingers", "1 finger", "2 fingers")]
)
def test_labels_keep_their_own_numbers_and_commas(tmp_path, labels):
    assert read_labels(written(tmp_path, "\n".join(labels), "a.txt")) == labels


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "0 labels"),
        ("a.txt", "café".encode("cp1252"), "UTF-8"),
        ("a.txt", "a\nb\x1b[2J", "control character"),
        ("a.csv", "0,cat,checked\n1,dog,checked", "titled `label`"),
        ("a.csv", "cat,1\ndog,2", "numbers them from 0"),
        ("a.json", '["a",]', "not valid JSON"),
        ("a.json", '{"a": 0, "b": 2}', "give"),
    ],
)
def test_bad_labels_are_refused(tmp_path, name, content, message):
    with pytest.raises(Refusal, match=message):
        read_labels(written(tmp_path, content, name))
