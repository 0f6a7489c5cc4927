import pytest

from pvc.device import zig
from pvc.device.tools import cached, digest_of_files


@pytest.mark.parametrize("damaged", [b"", b"mach", b"machine c0de"])
def test_a_damaged_file_is_made_again(tmp_path, monkeypatch, damaged):
    monkeypatch.setenv("PVC_CACHE", str(tmp_path))
    calls = []

    def make(work):
        calls.append((work / "made").write_bytes(b"machine code"))
        return work / "made"

    cached(".so", ["recipe"], make).write_bytes(damaged)
    assert [cached(".so", ["recipe"], make).read_bytes() for _ in "ab"] == [b"machine code"] * 2
    assert len(calls) == 2


@pytest.mark.parametrize("name", ["kernels/conv.c", "cores/host.toml"])
def test_a_key_changes_with_the_content_of_any_file(tmp_path, name):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text("1")
    before = digest_of_files(tmp_path)
    (tmp_path / name).write_text("2")
    assert digest_of_files(tmp_path) != before


def test_an_x64_python_on_windows_on_arm_compiles_for_x64(monkeypatch):
    monkeypatch.setattr(zig.platform, "machine", lambda: "ARM64")
    monkeypatch.setattr(zig.sysconfig, "get_platform", lambda: "win-amd64")
    assert zig._native_flags() == ("-march=native",)
