"""The README and docs/ against the product: their commands, imports, settings and links."""

import ast
import re
import shlex
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import click
import numpy as np
import onnx
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from pvc.build.pipeline import build
from pvc.cli import main
from pvc.data.video import write_video
from pvc.formats.onnx.export import export_onnx
from pvc.platforms.registry import load_board
from pvc.project.settings import Settings, load_settings
from support.projects import float_graph

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# These need a board, a server, real footage, a real detector, TensorFlow or minutes.
# Their flags are checked all the same.
ONLY_PARSED = re.compile(
    r"pvc (flash|train|sweep|station|robot|pipe (?!simulate --poses|measure frames))"
    r"|--port (?!emulator)|--rig|--elf| (usb|picamera|saved_model)\b|yolov|street\.mp4"
)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [t.content for t in tokens(page) if t.type == "fence" and t.info == language]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    parts = (part.strip() for line in lines for part in line.split("&&"))
    calls = (re.sub(r"^\S*/pvc ", "pvc ", part) for part in parts)
    return [shlex.split(call, comments=True) for call in calls if call.startswith("pvc ")]


def parse(words):
    command, words = main.pvc, words[1:]
    while isinstance(command, click.Group) and not words[0].startswith("-"):
        command = command.get_command(click.Context(command), words[0])
        assert command, f"there is no command {words[0]}"
        words = words[1:]
    command.make_parser(click.Context(command)).parse_args(words)


def add_stand_ins():
    """The files that the pages take the reader to have."""
    shutil.move("light.tflite", "model.tflite")
    Path("float.tflite").unlink()
    onnx.save(export_onnx(float_graph()), "model.onnx")
    with zipfile.ZipFile(ROOT / "tests/formats/keras2/models.zip") as keras_files:
        Path("model.keras").write_bytes(keras_files.read("transfer.keras"))
    pixels = np.asarray(Image.open("images/light/0.png"))
    Image.fromarray(pixels).save("photo.jpg")
    np.save("inputs.npy", np.zeros((2, 16, 16, 3), np.float32))
    with write_video(Path("drive.mp4"), 10) as append:
        for _ in range(12):
            append(pixels)
    Path("drive.csv").write_text("frame,label\n0,light\n")


@each_page
def test_its_commands_work(page, pvc, project):
    add_stand_ins()
    for words in commands(page):
        parse(words)
        line = " ".join(words)
        if ONLY_PARSED.search(line):
            continue
        named = re.search(r"firmware-out/(\w+)-(\S+)", line)
        if named and not Path(named[0]).exists():
            build("model.tflite", name=named[1], target=named[2], labels="labels.txt")
        done = pvc(*words[1:])
        assert done.code == 0, f"{line}\n{done.err}"


@each_page
def test_its_python_imports_and_its_settings_load(page, tmp_path):
    for node in (node for code in blocks(page, "python") for node in ast.parse(code).body):
        source = ast.unparse(node)
        if re.match(r"(from|import) pvc", source):
            exec(source, {})
    for text in blocks(page, "toml"):
        (tmp_path / "pvc.toml").write_text(text, encoding="utf-8")
        keys = tomllib.loads(text).keys()
        if "extends" in keys:
            load_board(tmp_path / "pvc.toml")
        elif (keys - {"format"}) & Settings.model_fields.keys():
            load_settings(tmp_path)


def test_the_c_example_compiles(project):
    built = build("light.tflite", name="net", target="host", labels="labels.txt")
    example = blocks(ROOT / "docs/c-interface.md", "c")[0]  # the others are fragments
    folders = [f"-I{built.folder / name}" for name in built.report.include_dirs]
    call = ["gcc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", *folders, "-xc", "-"]
    subprocess.run(call, input=example, text=True, check=True)


def anchors(page):
    found = tokens(page)
    titles = (found[i + 1].content for i, t in enumerate(found) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_its_links_lead_somewhere(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    for link in filter(None, (t.attrGet("href") or t.attrGet("src") for t in inline)):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_every_command_and_key_is_in_its_reference():
    text = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    names = main.pvc.list_commands(click.Context(main.pvc))
    assert [name for name in names if f"`pvc {name}" not in text] == []
    text = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    schema = Settings.model_json_schema(mode="serialization")
    keys = [key for table in (schema, *schema["$defs"].values()) for key in table["properties"]]
    assert [key for key in keys if not re.search(rf"`\[?{key}]?`", text)] == []
