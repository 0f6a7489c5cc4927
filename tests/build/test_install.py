"""pvc as a user with only pip has it: no checkout, no extra, and nothing on PATH."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support.projects import contents

ROOT = Path(__file__).parents[2]
SHIPPED = ("compiler", "models", "host", "targets", "templates")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def plain_dependencies(requires, found):
    for requirement in map(Requirement, requires or ()):
        wanted = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if wanted and requirement.name not in found:
            found.add(requirement.name)
            plain_dependencies(distribution(requirement.name).requires, found)
    return found


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Through git, so that a file which .gitignore hides is missed here too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in SHIPPED:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in filter(Path.is_file, ROOT.iterdir()):
        if path.name != ".git":
            shutil.copy(path, folder)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Test"]):
        run(*git, *words)
    return folder


def installed(source, home):
    """A new environment. Its dependencies are links to this one's, so no index is needed."""
    venv.create(home)
    paths = {"base": str(home), "platbase": str(home)}
    site = Path(sysconfig.get_path("purelib", "venv", paths))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for name in plain_dependencies(project["dependencies"], set()):
        package = distribution(name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
    python = home / "bin" / "python"
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    offline = ("--no-deps", "--no-index")
    if str(source).startswith("git+"):
        run(*pip, "wheel", *offline, "--no-build-isolation", "-w", home, source)
        (source,) = home.glob("*.whl")
    run(*pip, "--python", python, "install", "--no-compile", *offline, source)
    return home / "bin" / "pvc"


def assert_whole(wheel, repository):
    """No template, page or shipped model of any job is left out."""
    places = dict.fromkeys(SHIPPED, "") | {name: f"pvc/_data/{name}/" for name in SHIPPED[3:]}
    wanted = {place + name for top, place in places.items() for name in contents(repository / top)}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_build_and_run_work_outside_the_checkout(repository, project, tmp_path, origin):
    source = f"git+{repository.as_uri()}"
    if origin == "wheel":  # through an sdist
        run(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, repository)
        (source,) = tmp_path.glob("*.whl")
        assert_whole(source, repository)
    pvc = installed(source, tmp_path / "env")
    bare = {"env": {"PATH": "", "PVC_CACHE": str(tmp_path / "cache")}}
    model = ["light.tflite", "--labels", "labels.txt"] if origin == "git" else []
    report = json.loads(run(pvc, "build", *model, "--out", "out", "--json", **bare))
    shown = run(pvc, "run", "out", "images/light/0.png", **bare)
    assert any(label in shown for label in report["labels"])
    call = [pvc, "run", "out", "images/light/0.png", "--emulate"]
    emulated = subprocess.run(call, capture_output=True, text=True, check=False, **bare)
    assert emulated.returncode == 2 and "qemu" in emulated.stderr
