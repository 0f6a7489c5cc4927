"""Robots learn from the station where the others are and what they saw, and do not hold them up."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from pvc_host.robot import cli, protocol
from pvc_host.robot.client import Robot
from pvc_host.robot.connection import Connection
from pvc_host.station.store import edits
from pvc_host.station.tally import Tally
from pvc_host.station.worker import Worker
from support.servers import eventually
from support.toys import scene

RULES = """
[[rule]]
nearest_robot = { below = 1 }
action = "wait"

[[rule]]
last_seen = { name = "red", within = "600s", distance = { below = 10 } }
action = "go"
"""


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_answers_and_rules_use_what_the_fleet_knows(serve, stack, pipeline, tmp_path):
    (tmp_path / "rules.toml").write_text(RULES)
    broker = serve(rules=tmp_path / "rules.toml").broker
    scout, rover = (
        stack.enter_context(Robot(Connection(id=name, broker=broker), max_age=60))
        for name in ("scout", "rover")
    )

    def ask(**position):
        scout.send(position={"x": 3, "y": 4}).result()
        return rover.send(position=position, fleet=True).result()

    assert ask(x=0, y=0).action.name == "continue"
    assert scout.send(scene("red"), position={"x": 5, "y": 5}).result().fleet is None
    answer = ask(x=0, y=0)
    assert (answer.rule, answer.action.parameters) == (2, {"target": {"x": 5, "y": 5}})
    assert [(one.robot, one.position) for one in answer.fleet.robots] == [
        ("scout", {"x": 3, "y": 4})
    ]
    assert [(one.label, one.robot) for one in answer.fleet.seen] == [("red", "scout")]
    assert ask(x=3, y=4.5).action.name == "wait"
    assert ask(x=50, y=0).action.name == "continue"
    assert ask(x=0).action.name == "stop"

    with pipeline.database.editing() as link:
        edits.rename(link, "red", "cherry")
    eventually(lambda: "cherry" in pipeline.knowledge.names)
    answer = ask(x=0, y=0)
    assert (answer.rule, answer.fleet.seen[0].label) == (2, "cherry")


def test_a_flood_of_bad_frames_is_counted_but_not_read(pipeline):
    tally, answered = Tally(), []
    worker = Worker(pipeline, tally)
    client = SimpleNamespace(offer=lambda topic, *_: answered.append(topic))
    for robot in ["noisy"] * 5000 + ["other"]:
        worker.receive(client, SimpleNamespace(topic=protocol.frame_topic(robot), payload=b"?"))
    assert tally.take()[0] == {"refused": 5001}
    assert len(answered) < 500 and answered[-1] == protocol.answer_topic("other")


def test_robots_with_no_id_each_get_their_own(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for _ in range(2):
        with ExitStack() as stack:
            assert [cli._free_id(stack), cli._free_id(stack)] == ["robot", "robot-2"]
