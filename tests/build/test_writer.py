import errno
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from pvc.errors import Refusal
from pvc.project.manifest import FILE_NAME, require_unaltered
from pvc.project.writer import write_folder
from support.projects import contents

OLD = {"a.c": "1\n", "lib/b.c": "2\n", "gone/c.c": "3\n"}, {"mine.c": "4\n"}
NEW = {"a.c": "1\n", "lib/b.c": "5\n", "new/d.c": "6\n"}, {"mine.c": "7\n"}


@pytest.fixture
def folder(tmp_path):
    write_folder(tmp_path / "out", *OLD)
    return tmp_path / "out"


def test_a_rebuild_equals_a_first_build_and_touches_only_what_changed(folder, tmp_path):
    before = (folder / "a.c").stat()
    changes = write_folder(folder, *NEW)
    assert (changes.written, changes.removed) == (("lib/b.c", "mine.c", "new/d.c"), ("gone/c.c",))
    assert (folder / "a.c").stat().st_mtime_ns == before.st_mtime_ns
    write_folder(tmp_path / "fresh", *NEW)
    assert contents(folder) == contents(tmp_path / "fresh")
    assert not (folder / "gone").exists()


def test_the_users_files_stay(folder):
    own = {"mine.c": b"edited", "gone/c.c": b"edited too", "notes.txt": b"mine"}
    for name, content in own.items():
        (folder / name).write_bytes(content)
    write_folder(folder, *NEW)
    assert own.items() <= contents(folder).items()


@pytest.mark.parametrize(("name", "cause"), [("a.c", "was edited"), ("new/d.c", "did not write")])
def test_a_file_in_the_way_stops_the_build_by_name(folder, name, cause):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("my work")
    before = contents(folder)
    with pytest.raises(Refusal, match=f"{name}: .*{cause}"):
        write_folder(folder, *NEW)
    assert contents(folder) == before


def test_line_endings_that_git_changed_are_no_edit(folder):
    (folder / "lib/b.c").write_bytes(b"2\r\n")
    write_folder(folder, *NEW)
    assert (folder / "lib/b.c").read_bytes() == b"5\n"


def test_a_manifest_cannot_name_files_outside_its_folder(folder):
    path = folder / FILE_NAME
    path.write_text(path.read_text().replace("gone/c.c", "../c.c"))
    (folder.parent / "c.c").write_text("3\n")
    with pytest.raises(Refusal, match="damaged"):
        write_folder(folder, *NEW)
    assert (folder.parent / "c.c").exists()


@pytest.mark.parametrize(
    ("owner", "function", "fault"),
    [(os, "fsync", OSError(errno.ENOSPC, "full")), (Path, "replace", KeyboardInterrupt())],
    ids=["full disk", "ctrl-c"],
)
def test_a_fault_at_any_step_leaves_the_earlier_build(folder, monkeypatch, owner, function, fault):
    before, real = contents(folder), getattr(owner, function)

    def failing_at(step):
        calls = count()

        def call(*arguments):
            result = real(*arguments)
            if next(calls) == step:
                raise fault
            return result

        return call

    for step in count():
        monkeypatch.setattr(owner, function, failing_at(step))
        try:
            write_folder(folder, *NEW)
            break
        except type(fault):
            assert contents(folder) == before
    assert step >= 4


def test_builds_into_one_folder_take_turns(tmp_path):
    def write(number):
        files = {f"{name}.c": f"{number}" for name in (*"abcdefgh", number)}
        write_folder(tmp_path, files, {})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(8)))
    require_unaltered(tmp_path)
    sources = [path.read_text() for path in tmp_path.glob("*.c")]
    assert (len(sources), len(set(sources))) == (9, 1)
