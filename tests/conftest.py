import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from pvc.cli.main import main

NO_CORPUS = "PVC_CORPUS is not set"


def pytest_terminal_summary(terminalreporter):
    """A green run without the corpus has checked less, so it says what it left out."""
    skipped = terminalreporter.stats.get("skipped", [])
    names = {one.nodeid.partition("[")[0] for one in skipped if NO_CORPUS in str(one.longrepr)}
    if names:
        terminalreporter.section(f"skipped, since {NO_CORPUS}")
        terminalreporter.write_line("\n".join(sorted(names)))


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def pvc(capsys):
    """Call the command line in this process: `pvc("build", model, "--json").json`."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def corpus():
    """The folder of other people's `models/` and `data/`. Tests that use it skip without it."""
    if not os.environ.get("PVC_CORPUS"):
        pytest.skip(NO_CORPUS)
    return Path(os.environ["PVC_CORPUS"])
