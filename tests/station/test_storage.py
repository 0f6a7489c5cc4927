"""What the station keeps, and what it deletes when time passes or space runs out."""

import json
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import sqlalchemy as sa

from pvc_host.robot.client import Robot
from pvc_host.robot.connection import Connection
from pvc_host.robot.protocol import Header, StationAnswer, encode_jpeg
from pvc_host.station import pictures
from pvc_host.station.store import frame_log
from pvc_host.station.store.database import open_database
from pvc_host.station.store.frame_log import ExpiryClock, Retention, expire, store_frame
from pvc_host.station.store.overview import overview
from pvc_host.station.store.schema import frames, images, samples
from pvc_host.station.store.space import SpaceKeeper
from support import servers
from support.toys import scene

BOTH = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
DAY = 86_400


def store(link, robot, sequences, picture=None, unknown=(), **readings):
    for sequence in sequences:
        header = Header(session="s", sequence=sequence, sensors=readings)
        answer = StationAnswer(session="s", sequence=sequence, status="ok")
        store_frame(link, robot, header, answer, picture, unknown)


def count(link, column):
    return link.scalar(sa.select(sa.func.count(column)))


@BOTH
def test_frames_expire_by_size_and_age_and_classes_keep_their_pictures(pipeline):
    picture, unknown = (
        pictures.frame_picture(scene("red"), b""),
        pipeline.recognize(scene("yellow")),
    )
    with pipeline.database.editing() as link:
        of_classes, size = count(link, images.c.id), sa.select(sa.func.sum(images.c.size))
        store(link, "r1", [0], unknown=unknown.unknown)
        limit = link.scalar(size) + 3 * len(picture.jpeg)
        store(link, "r1", [*range(1, 10), 9], picture)
        expire(link, Retention(image_bytes=limit), time.time())
        assert link.scalar(size) == limit and count(link, images.c.frame_id) == 3
        assert count(link, samples.c.id) == of_classes + 1
        assert overview(link)["robots"][0]["picture"]
        expire(link, Retention(), time.time() + 8 * DAY)
        assert count(link, images.c.id) == count(link, samples.c.id) == of_classes
        assert count(link, frames.c.id) == 10
        expire(link, Retention(record_days=7), time.time() + 8 * DAY)
        assert count(link, frames.c.id) == 0


def test_a_clock_that_jumps_expires_nothing_early(monkeypatch):
    now = SimpleNamespace(wall=1e9, steady=5.0)
    clocks = SimpleNamespace(time=lambda: now.wall, monotonic=lambda: now.steady)
    monkeypatch.setattr(frame_log, "time", clocks)
    clock = ExpiryClock(Retention())
    now.wall += 8 * DAY
    assert clock.now() == 1e9
    now.wall, now.steady = now.wall + 6 * DAY, now.steady + 6 * DAY
    assert clock.now() == 1e9 + 6 * DAY
    now.wall, now.steady = now.wall + 2 * DAY, now.steady + 2 * DAY
    assert clock.now() == now.wall


@BOTH
def test_records_stay_within_their_limit_and_those_from_before_it_are_kept(url):
    with open_database(url) as database:
        with database.editing() as link:
            store(link, "earlier", range(50))
        keeper = SpaceKeeper(database, record_bytes=100_000)
        with database.editing() as link:
            store(link, "parked", range(2))
            store(link, "busy", range(300), **{f"sensor {n:03}": 1.5 for n in range(40)})
        keeper.trim_records()
        with database.reading() as link:
            kept = link.execute(sa.select(frames).order_by(frames.c.id)).all()
            assert [robot["id"] for robot in overview(link)["robots"]] == [
                "busy",
                "earlier",
                "parked",
            ]
    busy = [row for row in kept if row.robot == "busy"]
    assert len(kept) - len(busy) == 50 + 1
    assert [row.sequence for row in busy] == list(range(300 - len(busy), 300))
    assert 60_000 < sum(len(json.dumps(row.sensors)) for row in busy) < 100_000


def test_a_serving_station_applies_the_limit(serve, pipeline):
    broker = serve(retention=Retention(record_bytes=1000)).broker
    with pipeline.database.editing() as link:
        store(link, "r1", range(100))

    def trimmed():
        with pipeline.database.reading() as link:
            return count(link, frames.c.id) < 10

    assert broker and servers.eventually(trimmed)


def test_the_station_answers_again_after_its_disk_has_filled(backbone, tmp_path, monkeypatch):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=90m disk '{tmp_path}'"
    if subprocess.run([*private, mount], check=False).returncode:
        pytest.skip("no small disk can be mounted here")
    monkeypatch.setattr(servers, "PVC", [*private, f'{mount} && exec "$@"', "sh", *servers.PVC])
    options = ("--db", f"sqlite:///{tmp_path}/station.db", "--backbone", backbone)
    noise = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    image = encode_jpeg(noise).ljust(190_000, b"\0")
    with servers.station_process(*options, "--mqtt-port", 0, "--no-page") as station:
        settings = Connection(id="r1", broker=station.addresses["broker"])
        with Robot(settings, max_age=30) as robot:

            def answered(count):
                return all(robot.send(image).result().status == "ok" for _ in range(count))

            assert answered(100)
            other = Path(f"/proc/{station.pid}/root{tmp_path}/another program's file")
            with pytest.raises(OSError, match="No space"), other.open("wb", buffering=0) as file:
                for _ in range(100):
                    file.write(bytes(1_000_000))
            assert answered(250)  # more than the station's share of the disk can hold


def test_a_new_database_never_takes_another_backbone_by_itself(
    pvc, url, data, monkeypatch, tmp_path
):
    def unreachable(name, _file):
        asked.append(name)
        raise OSError("no route")

    asked = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    outcome = pvc("station", "learn", data, "--db", url)
    assert outcome.code == 2 and "--backbone facebook/dinov2-small" in outcome.err
    assert asked == ["google/siglip2-base-patch16-224"]
