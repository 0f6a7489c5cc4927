import shutil

import pytest

from support.projects import write_project


@pytest.fixture(scope="session")
def pristine_project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"))


@pytest.fixture
def project(pristine_project, tmp_path, monkeypatch):
    """A user's folder, as the current one."""
    folder = shutil.copytree(pristine_project, tmp_path / "my prøject 猫")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def build(pvc, project):
    """`pvc build --out out --json`, for the ESP32 unless a flag says otherwise."""
    return lambda *arguments: pvc("build", "--out", "out", "--json", *arguments)
