import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from pvc.cli.main import main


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
        pytest.skip("PVC_CORPUS is not set")
    return Path(os.environ["PVC_CORPUS"])
