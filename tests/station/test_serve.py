"""A station with its embedded broker, as robots meet it."""

import io
import json
import queue
import time

import numpy as np
import pytest
import sqlalchemy as sa
from PIL import Image

from pvc.errors import Refusal
from pvc_host.robot import protocol
from pvc_host.robot.client import Robot
from pvc_host.robot.connection import Connection, connected
from pvc_host.station.service import ServeOptions
from pvc_host.station.store import schema
from pvc_host.station.store.overview import overview
from support import servers
from support.servers import eventually
from support.toys import BOX, scene

BOTH = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)


def join(stack, addresses, name="r1"):
    return stack.enter_context(Robot(Connection(id=name, broker=addresses.broker), max_age=60))


def labels(robot, pixels):
    return [sighting.label for sighting in robot.send(pixels).result().objects]


def state(pipeline):
    with pipeline.database.reading() as link:
        return overview(link)


def file_of(image, kind):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


@BOTH
def test_a_frame_is_answered_by_the_rules_and_stored(serve, stack, pipeline, tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text('[[rule]]\nsees = "Red"\naction = "grab"\nparameters = { force = 2 }\n')
    robot = join(stack, serve(rules=rules), "робот-1")
    answer = robot.send(scene("red"), position={"x": 1.5}, sensors={"it's <b>": 7}).result()
    assert (answer.action.name, answer.action.parameters) == ("grab", {"force": 2})
    assert np.allclose(answer.objects[0].box, BOX, atol=4)
    assert robot.send(scene()).result().action.name == "continue"
    with pipeline.database.reading() as link:
        first = link.execute(sa.select(schema.frames).order_by("id")).first()
    assert (first.robot, first.position, first.sensors) == ("робот-1", {"x": 1.5}, {"it's <b>": 7})


def test_saved_rules_apply_at_once_and_broken_ones_do_not(serve, stack, tmp_path):
    rules = tmp_path / "rules.toml"
    rules.touch()
    with pytest.raises(Refusal, match="empty"):
        serve(rules=rules)
    rules.write_text('default = "one"')
    robot = join(stack, serve(rules=rules))
    rules.write_text('default = "two"')
    eventually(lambda: robot.send().result().action.name == "two")
    rules.write_text("default = three")
    time.sleep(1.2)
    assert robot.send().result().action.name == "two"


@BOTH
def test_what_one_robot_keeps_seeing_is_learned_for_all(serve, stack, pipeline):
    addresses = serve()
    scout, other = join(stack, addresses, "scout"), join(stack, addresses, "other")
    assert labels(scout, scene("yellow", seed=0)) == [None]
    for seed in range(1, 16):
        labels(scout, scene("yellow", seed=seed))
    eventually(lambda: "object-1" in pipeline.knowledge.names)
    named = [labels(other, scene("yellow", seed=seed)) for seed in range(50, 60)]
    assert named.count(["object-1"]) >= 8
    assert labels(other, scene("red")) == ["red"]
    assert labels(other, scene("purple")) == [None]


def test_a_parked_robot_teaches_nothing(serve, stack, pipeline):
    robot, random = join(stack, serve()), np.random.default_rng(0)
    for _ in range(25):
        shaken = np.roll(scene("yellow"), random.integers(-2, 3, 2), (0, 1))
        lit = shaken * random.uniform(0.97, 1.03) + random.normal(0, 3, shaken.shape)
        labels(robot, lit.clip(0, 255).astype(np.uint8))

    def kept():
        with pipeline.database.reading() as link:
            return link.execute(schema.samples.select().filter_by(class_id=None)).all()

    eventually(lambda: len(kept()) == 1)
    assert pipeline.knowledge.names == ["blue", "green", "red"]


@BOTH
def test_bad_messages_are_refused_and_counted(serve, stack, pipeline):
    answers = queue.SimpleQueue()
    plain = Connection(id="esp", broker=serve().broker)
    topic = "pvc/robots/esp/answer"
    client = stack.enter_context(connected(plain, topic, lambda _, m: answers.put(m.payload)))
    head, jpeg = (
        b'{"session":"a","sequence":1,"ttl_ms":60000}\n',
        protocol.encode_jpeg(scene("red")),
    )
    bad = {
        b"": "one line of JSON",
        jpeg: "one line of JSON",
        b"[" * 10_000: "one line of JSON",
        b'{"session":"a\\u0000","sequence":1}': "session",
        b'{"session":"a","sequence":-1}': "sequence",
        b'{"session":"a","sequence":1,"sensors":{"t":NaN}}': "finite",
        b'{"format":2,"session":"a","sequence":1}': "format",
        head + b"<svg/>": "not a whole JPEG",
        head + jpeg[: len(jpeg) // 2]: "not a whole JPEG",
        head + file_of(Image.new("RGB", (9, 9)), "GIF"): "not a whole JPEG",
        head + file_of(Image.new("1", (5000, 5000)), "PNG"): "16,000,000 pixels",
        head + bytes(2_000_000): "1,900,000 bytes",
    }
    for payload, cause in bad.items():
        client.publish("pvc/robots/esp/frame", payload)
        answer = json.loads(answers.get(timeout=60))
        assert answer["status"] == "refused" and cause in answer["reason"]
    client.publish("pvc/robots/../frame", head + jpeg)
    for _ in range(2):  # a repeat, at the QoS that many clients default to
        client.publish("pvc/robots/esp/frame", head + jpeg, qos=1)
        assert json.loads(answers.get(timeout=60))["objects"][0]["label"] == "red"
    client.publish("pvc/robots/esp/frame", bytes(protocol.MAX_PACKET_BYTES + 1))
    expected = {"stored": 1, "refused": len(bad) + 2, "expired": 0}
    eventually(lambda: state(pipeline)["counts"] == expected)


def test_odd_but_valid_images_are_answered(serve, stack):
    robot, red = join(stack, serve()), Image.fromarray(scene("red"))
    deep = Image.fromarray(np.asarray(red.convert("L")).astype(np.uint16) * 257)
    for image in (red.convert("RGBA"), red.convert("P"), deep):
        assert len(labels(robot, file_of(image, "PNG"))) == 1
    for size in ((1, 1), (3000, 1), (2, 900)):
        assert robot.send(file_of(Image.new("RGB", size), "PNG")).result().status == "ok"


def test_beyond_loopback_passwords_are_not_optional():
    with pytest.raises(Refusal, match="--lan"):
        ServeOptions(host="192.0.2.1")
    with pytest.raises(Refusal, match="credentials"):
        ServeOptions(broker=Connection(id="w", broker="mqtt://192.0.2.1"))
    assert ServeOptions().address == "127.0.0.1"


def test_a_port_in_use_is_explained(serve):
    port = int(serve().broker.rpartition(":")[2])
    with pytest.raises(Refusal, match="--mqtt-port"):
        serve(mqtt_port=port)


def test_the_commands_work_together(pvc, backbone, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert pvc("station", "learn", data, "--backbone", backbone).code == 0
    local = ("--lan", "--host", "127.0.0.1", "--mqtt-port", 0, "--port", 0)
    with servers.station_process(*local, cwd=tmp_path) as station:
        assert station.addresses["page_password"]
        assert pvc("station", "add-robot", "r1").code == 0
        run = pvc("robot", data / "blue", "--settings", "r1.toml", "--max-age", "60s", "--json")
        assert [frame["objects"][0]["label"] for frame in run.json["frames"]] == ["blue"] * 12
        assert pvc("station", "remove-robot", "r1").code == 0
        assert "turned r1 away" in pvc("robot", data, "--settings", "r1.toml").err
    assert station.returncode == 0
    assert pvc("station", "status", "--json").json["counts"]["stored"] == 12
    assert "r1" not in pvc("station", "status").out
