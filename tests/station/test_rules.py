import pytest

from pvc.errors import Refusal
from pvc.tomlfile import load_toml
from pvc_host.robot.protocol import Header, Sighting
from pvc_host.station.rules import Rules

CUP = Sighting(label="cup", box=(0, 0, 10, 10), score=1)
NEAR_STRANGER = Sighting(label=None, box=(50, 0, 50, 100), score=-1)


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
        ("sensors.battery = { below = 20 }", [], {}, False),
        ("sensors.bumper.equals = true", [], {"sensors": {"bumper": True}}, True),
        ("position.x = { above = 1, below = 2 }", [], {"position": {"x": 2}}, False),
    ],
)
def test_conditions(load, conditions, objects, header, applies):
    rules = load(f'\ufeffdefault = "no"\r\n[[Rule]]\r\nAction = "yes"\n{conditions}')
    action = rules.action("r1", Header(session="s", sequence=0, **header), objects, (100, 100))
    assert action.name == ("yes" if applies else "no")


def test_the_first_rule_that_applies_wins(load):
    rules = load('[[rule]]\nsees = "cup"\naction = "first"\n[[rule]]\naction = "second"')
    header = Header(session="s", sequence=0)
    chosen = [rules.action("r1", header, objects, (100, 100)).name for objects in ([CUP], [])]
    assert chosen == ["first", "second"]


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
