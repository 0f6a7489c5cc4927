"""Rules, from a TOML file, that choose a robot's next action."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from pvc.tomlfile import Table
from pvc.units import parse_share
from pvc_host.robot.protocol import Action, Header, Name, Sighting
from pvc_host.station.names import name_key


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Mapping) else value


def _fits_an_answer(parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(parameters, allow_nan=False)) > 4096:
        raise ValueError("an action's parameters may take 4,096 bytes")
    return parameters


Names = Annotated[list[Name], BeforeValidator(_listed), Field(min_length=1)]
ActionName = Annotated[Name, BeforeValidator(lambda v: v.strip() if isinstance(v, str) else v)]


class Range(Table):
    above: float | None = None
    below: float | None = None
    equals: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_a_comparison(cls, given: Any) -> Any:
        if not given or not isinstance(given, Mapping):
            raise ValueError("give `above`, `below` or `equals`, as in { below = 20 }")
        return given

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError(f"nothing is above {self.above:g} and below {self.below:g}")
        return self

    def holds(self, value: float) -> bool:
        return (
            (self.above is None or value > self.above)
            and (self.below is None or value < self.below)
            and self.equals in (None, value)
        )


class Rule(Table):
    """It applies when all its conditions hold. Those on objects must hold for the same one."""

    action: ActionName
    parameters: Annotated[dict[str, JsonValue], AfterValidator(_fits_an_answer)] = Field(default={})
    robot: Names | None = None
    position: dict[str, Range] = Field(default={})
    sensors: dict[str, Range] = Field(default={})
    sees: Names | None = None
    object: Literal["any", "known", "unknown", "none"] | None = None
    side: Literal["left", "centre", "center", "right"] | None = None
    min_size: Annotated[float, BeforeValidator(parse_share)] | None = None

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.sees and self.object in ("unknown", "none"):
            raise ValueError(f'`sees` and object = "{self.object}" never hold together')
        if self.object == "none" and (self.side or self.min_size):
            raise ValueError('object = "none" has no side and no size')
        return self

    def applies(
        self, robot: str, header: Header, objects: Sequence[Sighting], size: tuple[int, int]
    ) -> bool:
        if self.robot and name_key(robot) not in map(name_key, self.robot):
            return False
        if not (_within(header.position, self.position) and _within(header.sensors, self.sensors)):
            return False
        if self.object == "none":
            return not (objects or header.seen)
        if self.side or self.min_size:
            return any(self._takes(o.label) and self._is_placed(o, size) for o in objects)
        labels = [*(sighting.label for sighting in objects), *header.seen]
        return not (self.sees or self.object) or any(map(self._takes, labels))

    def _takes(self, label: str | None) -> bool:
        if label is None:
            return not self.sees and self.object != "known"
        named = not self.sees or name_key(label) in map(name_key, self.sees)
        return named and self.object != "unknown"

    def _is_placed(self, sighting: Sighting, size: tuple[int, int]) -> bool:
        x, _, width, height = sighting.box
        third = (("left",), ("centre", "center"), ("right",))[int(3 * (x + width / 2) / size[0])]
        large = width * height >= (self.min_size or 0) * size[0] * size[1]
        return large and self.side in (None, *third)


def _within(readings: Mapping[str, float], ranges: Mapping[str, Range]) -> bool:
    values = {name_key(name): value for name, value in readings.items()}
    return all(
        name_key(name) in values and span.holds(values[name_key(name)])
        for name, span in ranges.items()
    )


class Rules(Table):
    format: Literal[1] = 1
    default: ActionName = "continue"
    rule: Annotated[list[Rule], BeforeValidator(_listed)] = Field(default=[], max_length=1000)

    def action(
        self, robot: str, header: Header, objects: Sequence[Sighting], size: tuple[int, int]
    ) -> Action:
        """The first rule's that applies. `size` is the frame's width and height."""
        for rule in self.rule:
            if rule.applies(robot, header, objects, size):
                return Action(name=rule.action, parameters=rule.parameters)
        return Action(name=self.default)
