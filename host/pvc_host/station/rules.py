"""Rules, from a TOML file, that choose a robot's next action."""

import json
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from pvc.common.units import parse_share, parse_time
from pvc.tomlfile import Table
from pvc_host.robot.protocol import STOP, Action, Fleet, Header, LastSeen, Name
from pvc_host.station.name_keys import name_key

GONE_SECONDS = 15  # a robot that has been silent for longer may be anywhere


class CannotJudge(Exception):
    """A rule may or may not apply, because the frame lacks something that the rule asks about."""


@dataclass(frozen=True)
class Identity:
    """What an object is."""

    names: frozenset[str] = frozenset()  # its class's present and former ones, by `name_key`
    known: bool = False  # a person has named it, and has not rejected it


@dataclass(frozen=True)
class BoxGeometry:
    side: str
    size: float  # the share of the frame that its box covers


def geometry_of(box: Sequence[int], frame: Sequence[int]) -> BoxGeometry:
    x, _, width, height = box
    third = int(3 * (x + width / 2) / frame[2])
    return BoxGeometry(("left", "centre", "right")[third], width * height / (frame[2] * frame[3]))


@dataclass(frozen=True)
class ObservedObject:
    """An object in the image."""

    identity: Identity | None  # None if the frame had too many objects to recognise this one
    geometry: BoxGeometry


@dataclass(frozen=True)
class Observation:
    objects: Sequence[ObservedObject] | None  # None if the robot sent no image
    labels: Sequence[Identity] = ()  # what the robot recognised itself; they have no place
    class_names: Container[str] = ()  # every name that stands for a class, by `name_key`
    fleet: Fleet = field(default_factory=Fleet)
    last_seen: Mapping[str, LastSeen] = field(default_factory=dict)  # by each name of a class


def _distance(own: Mapping[str, float], other: Mapping[str, float]) -> float | None:
    """In the plane of `x` and `y`, if both positions have them."""
    planes = [{name_key(name): value for name, value in one.items()} for one in (own, other)]
    if not all({"x", "y"} <= plane.keys() for plane in planes):
        return None
    return math.dist(*((plane["x"], plane["y"]) for plane in planes))


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Mapping) else value


def _fits_an_answer(parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(parameters, allow_nan=False)) > 4096:
        raise ValueError("an action's parameters may take 4,096 bytes")
    return parameters


Names = Annotated[list[Name], BeforeValidator(_listed), Field(min_length=1)]
ActionName = Annotated[Name, BeforeValidator(lambda v: v.strip() if isinstance(v, str) else v)]


class ReadingRange(Table):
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


class SeenByFleet(Table):
    name: Name
    within: Annotated[float, BeforeValidator(parse_time)] | None = None  # milliseconds
    distance: ReadingRange | None = None

    def holds(self, header: Header, observation: Observation) -> bool | None:
        seen = observation.last_seen.get(name_key(self.name))
        if seen is None or (self.within is not None and 1000 * seen.age_s > self.within):
            return False
        if self.distance is None:
            return True
        distance = _distance(header.position, seen.position)
        return None if distance is None else self.distance.holds(distance)


class Rule(Table):
    """It applies when all its conditions hold. Those on objects must hold for the same one."""

    action: ActionName
    parameters: Annotated[dict[str, JsonValue], AfterValidator(_fits_an_answer)] = Field(default={})
    robot: Names | None = None
    position: dict[str, ReadingRange] = Field(default={})
    sensors: dict[str, ReadingRange] = Field(default={})
    sees: Names | None = None
    object: Literal["any", "known", "unknown", "none"] | None = None
    side: Literal["left", "centre", "center", "right"] | None = None
    min_size: Annotated[float, BeforeValidator(parse_share)] | None = None
    nearest_robot: ReadingRange | None = None
    last_seen: SeenByFleet | None = None

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.sees and self.object in ("unknown", "none"):
            raise ValueError(f'`sees` and object = "{self.object}" never hold together')
        if self.object == "none" and (self.side or self.min_size):
            raise ValueError('object = "none" has no side and no size')
        return self

    @property
    def class_names(self) -> list[str]:
        return [*(self.sees or ()), *([self.last_seen.name] if self.last_seen else [])]

    def applies(self, robot: str, header: Header, observation: Observation) -> bool:
        if self.robot and name_key(robot) not in map(name_key, self.robot):
            return False
        readings = {
            **_compare("position", header.position, self.position),
            **_compare("sensors", header.sensors, self.sensors),
        }
        of_fleet = self._fleet_holds(header, observation)
        if False in (*readings.values(), *of_fleet) or not self._objects_hold(observation):
            return False
        if missing := [name for name, holds in readings.items() if holds is None]:
            raise CannotJudge(f"asks for {missing[0]}, which the robot did not send")
        if None in of_fleet:
            raise CannotJudge("asks for a distance, and a robot's position lacks x or y")
        return True

    def action_for(self, observation: Observation) -> Action:
        """A rule about where a class was seen tells the robot where that is."""
        target: dict[str, JsonValue] = {}
        if self.last_seen:
            target["target"] = dict(observation.last_seen[name_key(self.last_seen.name)].position)
        return Action(name=self.action, parameters=target | self.parameters)

    def _fleet_holds(self, header: Header, observation: Observation) -> list[bool | None]:
        """Each condition on the fleet: whether it holds, or None if a position is missing."""
        verdicts = [self.last_seen.holds(header, observation)] if self.last_seen else []
        if self.nearest_robot:
            live = [other for other in observation.fleet.robots if other.age_s <= GONE_SECONDS]
            distances = [_distance(header.position, other.position) for other in live]
            nearest = min((one for one in distances if one is not None), default=math.inf)
            verdicts.append(None if None in distances else self.nearest_robot.holds(nearest))
        return verdicts

    def _objects_hold(self, observation: Observation) -> bool:
        if not (self.sees or self.object or self.side or self.min_size):
            return True
        if observation.objects is None and not observation.labels:
            raise CannotJudge("asks about objects, and the frame has no image and no label")
        if self.object == "none":
            return not (observation.objects or observation.labels)
        return self._finds_object(observation)

    def _finds_object(self, observation: Observation) -> bool:
        objects, labels = observation.objects or (), observation.labels
        placed = [found.identity for found in objects if self._accepts_geometry(found.geometry)]
        if any(identity and self._accepts(identity) for identity in placed):
            return True
        if any(map(self._accepts, labels)) and not (self.side or self.min_size):
            return True
        in_image = {found.identity for found in objects}
        if any(self._accepts(label) and label not in in_image for label in labels):
            raise CannotJudge("asks for a side or a size, and an on-board label has neither")
        absent = [name for name in self.sees or () if name_key(name) not in observation.class_names]
        if placed and absent:  # it is misspelt or not taught yet, so any object may be one
            raise CannotJudge(f"asks for {absent[0]!r}, and the station has no such class")
        if None in placed and (self.sees or self.object in ("known", "unknown")):
            raise CannotJudge("asks what an object is, and the frame has too many to recognise")
        return None in placed

    def _accepts(self, identity: Identity) -> bool:
        if self.sees and identity.names.isdisjoint(map(name_key, self.sees)):
            return False
        return self.object != ("unknown" if identity.known else "known")

    def _accepts_geometry(self, geometry: BoxGeometry) -> bool:
        side = "centre" if self.side == "center" else self.side
        return geometry.size >= (self.min_size or 0) and side in (None, geometry.side)


def _compare(
    table: str, readings: Mapping[str, float], ranges: Mapping[str, ReadingRange]
) -> dict[str, bool | None]:
    """Whether each range holds its reading, or None where there is no such reading."""
    values = {name_key(name): value for name, value in readings.items()}
    return {
        f"{table}.{name}": span.holds(values[key]) if (key := name_key(name)) in values else None
        for name, span in ranges.items()
    }


@dataclass(frozen=True)
class Decision:
    action: Action
    rule: int | None = None  # from 1; None for the default
    reason: str | None = None  # why no rule could choose


class Rules(Table):
    format: Literal[1] = 1
    default: ActionName = "continue"
    rule: Annotated[list[Rule], BeforeValidator(_listed)] = Field(default=[], max_length=1000)

    def decide(self, robot: str, header: Header, observation: Observation) -> Decision:
        """By the first rule that applies, unless an earlier one cannot be judged."""
        for number, rule in enumerate(self.rule, start=1):
            try:
                if rule.applies(robot, header, observation):
                    return Decision(rule.action_for(observation), number)
            except CannotJudge as doubt:
                return Decision(STOP, reason=f"rule {number} {doubt}")
        return Decision(Action(name=self.default))

    @property
    def use_fleet(self) -> bool:
        return any(rule.nearest_robot or rule.last_seen for rule in self.rule)

    @property
    def class_names(self) -> list[list[str]]:
        """The classes that each rule names, by `name_key`."""
        return [[name_key(name) for name in rule.class_names] for rule in self.rule]
