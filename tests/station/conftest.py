import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from pvc_host.station.recognition import open_pipeline, read_classes
from pvc_host.station.service import ServeOptions, running
from support import servers, toys


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return str(toys.toy_backbone(tmp_path_factory.mktemp("backbone") / "toy.onnx"))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    names = {name: name for name in ("red", "green", "blue")}
    return toys.write_classes(tmp_path_factory.mktemp("data"), names)


@pytest.fixture(scope="session")
def postgres():
    with servers.open_folder() as folder, servers.Postgres(folder) as server:
        yield server


@pytest.fixture
def url(request, tmp_path):
    """An empty database: SQLite, unless the test is parametrised with "postgres"."""
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return f"sqlite:///{tmp_path / 'my données' / 'station.db'}"


@pytest.fixture
def pipeline(url, backbone, data):
    """It knows red, green and blue."""
    with open_pipeline(url, backbone=backbone, threads=1) as opened:
        opened.learn(read_classes(data))
        yield opened


@pytest.fixture
def stack(pipeline):
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def serve(pipeline, stack):
    def start(**options):
        local = {"host": "127.0.0.1", "mqtt_port": 0, "page_port": None}
        return stack.enter_context(running(pipeline, ServeOptions(**local | options)))

    return start


@pytest.fixture
def page():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


@pytest.fixture
def folder():
    with servers.open_folder() as made:
        yield made
