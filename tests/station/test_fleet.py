"""Workers in their own processes, on Mosquitto and PostgreSQL, while things fail."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from pvc_host.robot.client import Robot
from pvc_host.robot.protocol import StationAnswer, encode_jpeg
from pvc_host.station.store.schema import frames
from support import servers
from support.toys import scene

pytestmark = pytest.mark.parametrize("url", ["postgres"], indirect=True)
COLOURS = ("red", "green", "blue")


def stored(pipeline):
    with pipeline.database.reading() as link:
        return link.execute(sa.select(frames)).all()


def test_every_frame_is_answered_and_stored_once_through_failures(
    pipeline, url, postgres, stack, folder, tmp_path
):
    names = [f"r{number}" for number in range(4)]
    rules = tmp_path / "rules.toml"
    rules.write_text("".join(f'[[rule]]\nrobot = "{n}"\naction = "for {n}"\n' for n in names))
    broker = stack.enter_context(servers.Mosquitto(folder, pipeline.database, names))
    options = ("--db", url, "--broker", broker.worker_file, "--no-page", "--rules", rules)
    workers = [stack.enter_context(servers.station_process(*options)) for _ in range(2)]
    images = [encode_jpeg(scene(colour, seed=1000)) for colour in COLOURS]
    answers = {name: [] for name in names}

    def drive(settings):
        with Robot(settings, max_age=60) as robot:
            for index in range(100):
                answers[settings.id].append(robot.send(images[index % 3]).result())
                time.sleep(0.01)

    def after(count):
        servers.eventually(lambda: sum(map(len, answers.values())) >= count, 120)

    with ThreadPoolExecutor(4) as pool:
        drives = [pool.submit(drive, settings) for settings in broker.robots]
        after(60)
        postgres.stop()
        time.sleep(0.5)
        postgres.start()
        after(160)
        workers[0].kill()
        after(260)
        broker.stop()
        assert sum(map(len, answers.values())) < 400
        broker.start()
    for finished in drives:
        finished.result()

    for name, own in answers.items():
        assert [answer.action.name for answer in own] == [f"for {name}"] * 100
        assert [answer.objects[0].label for answer in own] == [COLOURS[i % 3] for i in range(100)]
    rows = stored(pipeline)
    assert len(rows) == 400
    assert all(StationAnswer(**row.answer) == answers[row.robot][row.sequence] for row in rows)


def test_without_its_database_the_station_reports_frames_as_expired(
    pipeline, postgres, serve, stack, folder
):
    broker = stack.enter_context(servers.Mosquitto(folder, pipeline.database, ["r1"]))
    serve(broker=broker.worker)
    with Robot(broker.robots[0], max_age=1) as robot:
        postgres.stop()
        try:
            assert robot.send(scene("red")).result().status == "expired"
        finally:
            postgres.start()
        servers.eventually(lambda: robot.send(scene("red")).result().status == "ok")
    assert 0 not in [row.sequence for row in stored(pipeline)]


def test_under_overload_each_robot_gets_its_newest_frames_answered(
    pipeline, serve, stack, folder, monkeypatch
):
    recognize = pipeline.recognize
    monkeypatch.setattr(pipeline, "recognize", lambda p: time.sleep(0.2) or recognize(p))
    broker = stack.enter_context(servers.Mosquitto(folder, pipeline.database, ["loud", "quiet"]))
    serve(broker=broker.worker)
    loud, quiet = (stack.enter_context(Robot(settings, max_age=4)) for settings in broker.robots)
    image = encode_jpeg(scene("red"))
    flood = [loud.send(image) for _ in range(60)]
    assert quiet.send(image).result().status == "ok"
    statuses = [answer.result().status for answer in flood]
    assert statuses[-1] == "ok" and Counter(statuses)["expired"] >= 35
