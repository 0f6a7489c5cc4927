"""The robot's client, against a station that the test plays."""

import queue
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
import sqlalchemy as sa
from PIL import Image

from pvc.errors import Refusal
from pvc_host.robot import protocol
from pvc_host.robot.client import Robot
from pvc_host.robot.connection import Connection, connected
from pvc_host.robot.protocol import Action, StationAnswer
from pvc_host.station.broker import embedded_broker
from pvc_host.station.store.schema import frames, images
from support import builds, servers
from support.servers import eventually
from support.toys import scene


class Played:
    def __init__(self, stack):
        broker = embedded_broker("127.0.0.1", 0, hashes=None, tls=None, on_oversized=print)
        self.stack, self.frames, self.actions = stack, queue.SimpleQueue(), []
        self.settings = Connection(
            id="r1", broker=f"mqtt://127.0.0.1:{stack.enter_context(broker)[0]}"
        )
        link = connected(
            self.settings, "pvc/robots/+/frame", lambda _, m: self.frames.put(m.payload)
        )
        self.client = stack.enter_context(link)

    def robot(self, **times):
        return Robot(self.settings, lambda action: self.actions.append(action.name), **times)

    def header(self):
        return protocol.decode_frame(self.frames.get(timeout=60))[0]

    def answer(self, session, sequence, action):
        answer = StationAnswer(
            session=session, sequence=sequence, status="ok", action=Action(name=action)
        )
        self.client.publish("pvc/robots/r1/answer", answer.model_dump_json())


@pytest.fixture
def station():
    with ExitStack() as stack:
        yield Played(stack)


def test_repeated_overtaken_and_foreign_actions_are_dropped(station):
    with station.robot(max_age=60, silence=60) as robot:
        sent = [robot.send() for _ in range(3)]
        session = station.header().session
        station.client.publish("pvc/robots/r1/answer", "not JSON")
        station.answer("before a reboot", 1, "foreign")
        for sequence, action in ((1, "left"), (1, "repeated"), (0, "overtaken"), (2, "right")):
            station.answer(session, sequence, action)
        assert [answer.result().status for answer in sent] == ["ok"] * 3
    assert station.actions == ["left", "right", "stop"]


def test_silence_stops_the_robot_and_a_late_action_does_not_start_it(station, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0.0)  # the wall clock plays no part
    with station.robot(max_age=0.3, silence=0.3) as robot:
        assert robot.send().result().status == "expired"
        eventually(lambda: station.actions == ["stop"])
        station.answer(station.header().session, 0, "late")
        assert robot.send().result().status == "expired"
    assert station.actions == ["stop", "stop"]


def test_a_frame_is_repeated_with_the_time_that_it_has_left(station):
    with station.robot(max_age=30) as robot:
        robot.send()
        first, second = station.header(), station.header()
    assert first.sequence == second.sequence and second.ttl_ms < first.ttl_ms


def test_a_failing_callback_still_gets_its_stop(station):
    def on_action(action):
        station.actions.append(action.name)
        assert action.name == "stop", "the motor is jammed"

    robot = Robot(station.settings, on_action, max_age=60, silence=60)
    with pytest.raises(AssertionError, match="jammed"), robot:
        sent = robot.send()
        station.answer(station.header().session, 0, "left")
        sent.result()
    assert station.actions == ["left", "stop"]


def test_what_cannot_be_sent_is_refused(station):
    with station.robot() as robot:
        for wrong in ({"image": np.zeros((4, 4, 3))}, {"image": bytes(2_000_000)}, {"seen": [""]}):
            with pytest.raises(Refusal):
                robot.send(**wrong)


def test_an_absent_broker_is_named():
    settings = Connection(id="r1", broker=f"mqtt://127.0.0.1:{servers.free_port()}")
    with pytest.raises(Refusal, match="no broker answers"), Robot(settings, patience=0):
        pass


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_the_command_runs_callbacks_and_stops_on_a_signal_without_the_stations_packages(
    serve, data, tmp_path, ending
):
    rules, script, log = tmp_path / "rules.toml", tmp_path / "motors.py", tmp_path / "log"
    rules.write_text('[[rule]]\nsensors.battery.below = 20\nposition.x.above = 1\naction = "dock"')
    script.write_text(
        "def on_action(action): print(action.name, file=open('log', 'a'), flush=True)\n"
        "def sensors(): return {'battery': 12}\n"
        "def position(): return {'x': 2}\n"
    )
    absent = (
        "sqlalchemy",
        "sklearn",
        "scipy",
        "flask",
        "amqtt",
        "cryptography",
        "onnxruntime",
        "cv2",
    )
    hide = f"import sys; sys.modules.update(dict.fromkeys({absent})); "
    hide += f"import signal; signal.signal({ending}, signal.SIG_DFL); "  # even under nohup
    options = ["--broker", serve(rules=rules).broker, "--callbacks", script, "--max-age", "60s"]
    command = [sys.executable, "-c", hide + servers.PVC[-1], "robot", data, "--fps", "1", *options]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        eventually(lambda: log.exists() and "dock" in log.read_text())
        process.send_signal(ending)
    assert process.returncode == 0 and log.read_text().split()[-1] == "stop"


def test_an_on_board_model_sends_only_what_it_is_unsure_of(serve, pipeline, pvc, tmp_path):
    build, rules = builds.line_follower(tmp_path, "host"), tmp_path / "rules.toml"
    rules.write_text('[[rule]]\nsees = "left"\naction = "turn"')
    (tmp_path / "drive").mkdir()
    Image.fromarray(builds.floor(line_at=10)).save(tmp_path / "drive" / "1.png")
    Image.fromarray(scene(("red", (20, 40, 120, 30))) // 16).save(tmp_path / "drive" / "2.png")
    options = ("--broker", serve(rules=rules).broker, "--max-age", "60s", "--json")
    run = pvc("robot", tmp_path / "drive", "--model", build.folder, *options).json
    assert [frame["action"]["name"] for frame in run["frames"]] == ["turn", "stop"]
    with pipeline.database.reading() as link:
        pictured = sa.select(frames.c.seen, images.c.width).outerjoin(images).order_by(frames.c.id)
        assert link.execute(pictured).all() == [(["left"], None), ([], 160)]


def test_a_stalled_network_does_not_fill_the_robots_memory(pipeline, stack, folder):
    broker = stack.enter_context(servers.Mosquitto(folder, pipeline.database, ["r1"]))
    with connected(broker.robots[0], "nothing", print) as client:
        broker.process.send_signal(signal.SIGSTOP)
        taken = [client.offer("pvc/robots/r1/frame", bytes(1_000_000), 4) for _ in range(200)]
        broker.process.send_signal(signal.SIGCONT)
        assert 4 <= 200 - taken.count(None) < 50
        eventually(lambda: client.offer("pvc/robots/r1/frame", b"", 4))


def test_a_label_that_the_rules_cannot_judge_is_followed_by_images(serve, pipeline, pvc, tmp_path):
    build, rules = builds.line_follower(tmp_path, "host"), tmp_path / "rules.toml"
    rules.write_text('[[rule]]\nsees = "left"\nmin_size = "90%"\naction = "turn"')
    (tmp_path / "drive").mkdir()
    for name in "123":
        Image.fromarray(builds.floor(line_at=10)).save(tmp_path / "drive" / f"{name}.png")
    options = ("--broker", serve(rules=rules).broker, "--max-age", "60s", "--json")
    run = pvc("robot", tmp_path / "drive", "--model", build.folder, *options).json
    assert [frame["action"]["name"] for frame in run["frames"]] == ["stop", "continue", "continue"]
