"""The actions that a robot gets while the classes change, and when its frames show too little."""

import numpy as np
import pytest

from pvc_host.robot.client import Robot
from pvc_host.robot.connection import Connection
from pvc_host.station.store import catalogue
from pvc_host.station.store.database import counter
from support import toys
from support.servers import eventually
from support.toys import scene

RULES = """
default = "forward"
[[rule]]
sees = "red"
action = "grab"
[[rule]]
sees = "blue"
min_size = "5%"
action = "turn"
[[rule]]
object = "unknown"
action = "stop"
"""


@pytest.fixture
def robot(serve, stack, tmp_path):
    (tmp_path / "rules.toml").write_text(RULES)
    broker = serve(rules=tmp_path / "rules.toml").broker
    return stack.enter_context(Robot(Connection(id="r1", broker=broker), max_age=60))


@pytest.fixture
def change(pvc, url, pipeline):
    """Run a command, and wait until the station has followed it."""

    def run(*words):
        outcome = pvc("station", *words, "--db", url)
        with pipeline.database.reading() as link:
            version = counter(link, catalogue.VERSION)
        eventually(lambda: pipeline.knowledge.version >= version)
        return outcome

    return run


def action(robot, *colours):
    return robot.send(scene(*colours, seed=7)).result().action.name


def test_a_class_is_unknown_to_the_rules_until_a_person_names_it(robot, pipeline, change):
    for seed in range(16):
        assert robot.send(scene("yellow", seed=seed)).result().action.name == "stop"
    eventually(lambda: "object-1" in pipeline.knowledge.names)
    answer = robot.send(scene("yellow", seed=7)).result()
    assert (answer.objects[0].label, answer.action.name) == ("object-1", "stop")
    change("rename", "object-1", "lemon")
    assert action(robot, "yellow") == "forward"
    change("undo")
    assert action(robot, "yellow") == "stop"
    assert change("rename", "object-1", "Unknown").code == 2
    assert action(robot, "yellow") == "stop"


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_rules_follow_a_class(robot, change):
    for words in (("rename", "red", "cherry"), ("merge", "cherry", "green"), ("reject", "green")):
        assert change(*words).code == 0
        assert action(robot, "red") == "grab"
    assert robot.send(seen=["Red"]).result().action.name == "grab"
    change("undo")
    change("undo")
    assert [action(robot, colour) for colour in ("red", "green")] == ["grab", "forward"]


def test_a_rule_with_a_new_name_outlives_the_undoing_of_the_rename(robot, change, tmp_path):
    change("rename", "green", "lime")
    (tmp_path / "rules.toml").write_text('[[rule]]\nsees = "lime"\naction = "squeeze"')
    eventually(lambda: action(robot, "green") == "squeeze")
    change("undo")
    assert action(robot, "green") == "squeeze"


def test_a_change_that_the_rules_could_not_follow_is_refused(robot, change, tmp_path):
    assert "would remove that class" in change("undo").err
    assert "rule 1 tells 'blue' from 'red'" in change("merge", "blue", "red").err
    change("rename", "red", "cherry")
    more = toys.write_classes(tmp_path / "more", {"red": "yellow"})
    for words in (("rename", "green", "Red"), ("learn", more)):
        outcome = change(*words)
        assert outcome.code == 2 and "for the class 'cherry'" in outcome.err
    assert [action(robot, colour) for colour in ("red", "blue")] == ["grab", "turn"]
    (tmp_path / "rules.toml").write_text('default = "wait"')
    eventually(lambda: change("rename", "green", "red").code == 0)


def test_what_cannot_be_judged_gets_stop(robot):
    noise = np.random.default_rng(0).normal(0, 4, (120, 160, 3))
    for level, cause in ((0, "dark"), (16, "dark"), (255, "bright")):
        for frame in (0 * noise + level, noise + level):
            answer = robot.send(frame.clip(0, 255).astype(np.uint8)).result()
            assert answer.action.name == "stop" and cause in answer.reason
    for colour in ((128, 128, 128), (0, 135, 0), (0, 0, 255)):
        answer = robot.send(np.full((120, 160, 3), colour, np.uint8)).result()
        assert answer.action.name == "stop" and "flat colour" in answer.reason
    for frame in ({}, {"seen": ["blue"]}, {"image": scene()[:4, :4]}):
        answer = robot.send(frame.pop("image", None), **frame).result()
        assert answer.action.name == "stop" and answer.reason
    assert action(robot) == "forward"
    assert robot.send(seen=["green"]).result().action.name == "forward"


def test_a_misspelt_class_or_reading_stops_the_robot(robot, tmp_path):
    for condition, cause in (('sees = "redd"', "'redd'"), ("sensors.rnage.below = 1", "rnage")):
        (tmp_path / "rules.toml").write_text(f'[[rule]]\n{condition}\naction = "back"')

        def stops(cause=cause):
            answer = robot.send(scene("red"), sensors={"range": 0}).result()
            return answer.action.name == "stop" and cause in answer.reason

        eventually(stops)


@pytest.mark.parametrize("level", [0, 255])
def test_an_object_on_a_black_or_white_backdrop_is_judged(pipeline, level):
    frame = np.full((120, 160, 3), level, np.uint8)
    frame[40:60, 40:60] = toys.COLOURS["red"]
    found = pipeline.recognize(frame)
    assert not found.unusable and len(found.objects) == 1


def test_objects_past_the_limit_are_not_overlooked(pipeline):
    frame = np.full((240, 320, 3), 175, np.uint8)
    for row, column in np.ndindex(4, 5):
        frame[30 + 50 * row :, 30 + 55 * column :][:24, :24] = toys.COLOURS["red"]
    found = pipeline.recognize(frame)
    assert len(found.objects) == 16
    assert [candidate.identity for candidate in found.observed[16:]] == [None] * 4
