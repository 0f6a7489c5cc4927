import pytest

from pvc.errors import Refusal
from pvc.tomlfile import load_toml
from pvc_host.robot.protocol import Header
from pvc_host.station.rules import (
    BoxGeometry,
    Identity,
    Observation,
    ObservedObject,
    Rules,
)

HEADER = Header(session="s", sequence=0)
A_CUP = Identity(frozenset(["cup"]), known=True)
CUP = ObservedObject(A_CUP, BoxGeometry("left", 0.01))
NEAR_STRANGER = ObservedObject(Identity(), BoxGeometry("right", 0.5))
UNRECOGNISED = ObservedObject(None, BoxGeometry("centre", 0.01))


@pytest.fixture
def load(tmp_path):
    def read(text):
        (tmp_path / "rules.toml").write_text(text, newline="")
        return load_toml(tmp_path / "rules.toml", Rules)

    return read


@pytest.mark.parametrize(
    ("conditions", "objects", "header", "applies"),
    [
        ('sees = ["mug", "CUP"]', [CUP], {}, True),
        ('sees = "cup"', [NEAR_STRANGER], {}, False),
        ('sees = "cup"', [], {"seen": ["cup"]}, True),
        ('sees = "cup"\nside = "Left"', [CUP], {}, True),
        ('sees = "cup"\nside = "right"', [CUP, NEAR_STRANGER], {}, False),
        ('object = "unknown"\nmin-size = "40%"', [CUP, NEAR_STRANGER], {}, True),
        ('object = "known"\nmin_size = 0.4', [CUP, NEAR_STRANGER], {}, False),
        ('object = "unknown"', [CUP], {}, False),
        ('object = "any"', [], {}, False),
        ('object = "none"', [], {}, True),
        ('object = "none"', [], {"seen": ["cup"]}, False),
        ('robot = "r2"', [], {}, False),
        ("sensors.Battery = { below = 20 }", [], {"sensors": {"battery": 19}}, True),
        ('sensors.battery = { below = 20 }\nsees = "cup"', [], {}, False),
        ("sensors.a.below = 1\nsensors.b.below = 1", [], {"sensors": {"b": 2}}, False),
        ("sensors.bumper.equals = true", [], {"sensors": {"bumper": True}}, True),
        ("position.x = { above = 1, below = 2 }", [], {"position": {"x": 2}}, False),
    ],
)
def test_conditions(load, conditions, objects, header, applies):
    rules = load(f'\ufeffdefault = "no"\r\n[[Rule]]\r\nAction = "yes"\n{conditions}')
    observation = Observation(objects, [A_CUP] if "seen" in header else [], {"cup", "mug"})
    action = rules.decide("r1", Header(session="s", sequence=0, **header), observation).action
    assert action.name == ("yes" if applies else "no")


@pytest.mark.parametrize(
    ("conditions", "observation", "outcome"),
    [
        ('sees = "cup"\nside = "left"', Observation(None, [A_CUP]), "rule 1 asks for a side"),
        ("min_size = 0.1", Observation([], [A_CUP]), "rule 1 asks for a side"),
        ('sees = "cup"\nside = "right"', Observation([CUP], [A_CUP], {"cup"}), "no"),
        ('sees = "bowl"\nside = "left"', Observation(None, [A_CUP]), "no"),
        ('robot = "r2"\nside = "left"', Observation(None, [A_CUP]), "no"),
        ('object = "unknown"', Observation(None), "no image and no label"),
        ('object = "none"', Observation(None), "no image and no label"),
        ("sensors.range.below = 1", Observation([]), "sensors.range, which the robot did not"),
        ('position.x.above = 1\nsees = "cup"', Observation([CUP]), "position.x"),
        ('robot = "r2"\nsensors.range.below = 1', Observation([]), "no"),
        ('sees = "cups"', Observation([CUP], [], {"cup"}), "'cups', and the station has no"),
        ('sees = ["cup", "dog"]', Observation([NEAR_STRANGER], [], {"cup"}), "'dog'"),
        ('sees = ["cup", "dog"]', Observation([CUP], [], {"cup"}), "yes"),
        ('sees = "dog"\nside = "left"', Observation([NEAR_STRANGER]), "no"),
        ('robot = "r1"', Observation(None), "yes"),
        ('object = "unknown"', Observation([CUP, UNRECOGNISED]), "too many"),
        ('object = "unknown"\nmin_size = 0.1', Observation([CUP, UNRECOGNISED]), "no"),
        ('side = "center"', Observation([CUP, UNRECOGNISED]), "yes"),
    ],
)
def test_a_rule_that_cannot_be_judged_is_not_passed_over(load, conditions, observation, outcome):
    rules = load(f'default = "no"\n[[rule]]\naction = "yes"\n{conditions}')
    decision = rules.decide("r1", HEADER, observation)
    if outcome in ("yes", "no"):
        assert decision.action.name == outcome
    else:
        assert decision.action.name == "stop" and outcome in decision.reason


def test_the_first_rule_that_applies_wins(load):
    rules = load('[[rule]]\nsees = "cup"\naction = "first"\n[[rule]]\naction = "second"')
    chosen = [rules.decide("r1", HEADER, Observation(objects)) for objects in ([CUP], [])]
    assert [(one.action.name, one.rule) for one in chosen] == [("first", 1), ("second", 2)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('see = "cup"', "did you mean `sees`"),
        ("sensors.t = { above = 3, below = 1 }", "nothing is above 3"),
        ("sensors.t = 3", "below"),
        ("min_size = 30", "share"),
        ('default = "stop"', "top of the file"),
        ("parameters = { speed = nan }", "parameters"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, line, cause):
    with pytest.raises(Refusal, match=f"line 3.*{cause}"):
        load(f'[[rule]]\naction = "go"\n{line}\n')
