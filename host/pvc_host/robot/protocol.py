"""The topics and payloads that robots and the station exchange (docs/station-network.md)."""

import io
import re
from enum import StrEnum
from typing import Annotated, Literal

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from pvc.data.images import Pixels
from pvc.errors import Refusal

MAX_MESSAGE_BYTES = 1_900_000  # Mosquitto 2.1 takes no packet over 2,000,000
MAX_PACKET_BYTES = 8_000_000  # a broker's limit is higher, so that a sender can be told of ours
MAX_HEADER_BYTES = 16_384
MAX_FRAME_PIXELS = 16_000_000
MAX_AGE_MS = 600_000
MAX_NAME_LENGTH = 100
LONGEST_SIDE = 1280
STATION_USER = "@station"  # not a valid robot ID, so no robot can have it

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^\P{Cc}*$")]
Readings = dict[Name, float]


def check_robot_id(robot: str) -> str:
    """An ID is one level of a topic and a broker's user name, so it holds nothing special."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", robot):
        raise Refusal(
            f"{robot!r} cannot be a robot's ID: use up to 64 letters, digits, dots, hyphens and "
            "underscores, and start with a letter or a digit"
        )
    return robot


def frame_topic(robot: str) -> str:
    return f"pvc/robots/{robot}/frame"


def answer_topic(robot: str) -> str:
    return f"pvc/robots/{robot}/answer"


def robot_of(topic: str) -> str:
    return check_robot_id(topic.split("/")[2])


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Header(_Message):
    """What a robot says with a frame. Its ID, session and sequence identify the frame."""

    format: Literal[1] = 1
    session: Name
    sequence: int = Field(ge=0, lt=2**63)
    ttl_ms: int = Field(default=3000, gt=0, le=MAX_AGE_MS)
    position: Readings = {}
    sensors: Readings = {}
    seen: list[Name] = []
    fleet: bool = False  # whether the answer is to carry what the other robots know


class Sighting(_Message):
    label: str | None  # None for an unknown object
    box: tuple[int, int, int, int]  # x, y, width, height
    score: float


class Action(_Message):
    name: str
    parameters: dict[str, JsonValue] = {}


STOP = Action(name="stop")


class Whereabouts(_Message):
    """Where a robot was, `age_s` seconds ago."""

    robot: str
    position: Readings
    age_s: float


class LastSeen(Whereabouts):
    """Where the robot was that last saw a class."""

    label: str


class Fleet(_Message):
    robots: list[Whereabouts] = []  # the others, newest first
    seen: list[LastSeen] = []  # newest first


class Status(StrEnum):
    OK = "ok"
    EXPIRED = "expired"
    REFUSED = "refused"


class StationAnswer(_Message):
    """Session and sequence are the frame's, or None where its header could not be read."""

    format: Literal[1] = 1
    session: str | None
    sequence: int | None
    status: Status
    objects: list[Sighting] = []
    action: Action | None = None
    reason: str | None = None
    rule: int | None = None  # the number of the rule that gave the action, from 1
    fleet: Fleet | None = None


def failure(header: Header | None, status: Status, reason: str) -> StationAnswer:
    session, sequence = (header.session, header.sequence) if header else (None, None)
    return StationAnswer(session=session, sequence=sequence, status=status, reason=reason)


def shrunk_size(pixels: Pixels, longest_side: int) -> tuple[int, int]:
    height, width = pixels.shape[:2]
    shrink = max(1, height / longest_side, width / longest_side)
    return max(1, round(width / shrink)), max(1, round(height / shrink))


def encode_jpeg(pixels: Pixels, longest_side: int = LONGEST_SIDE) -> bytes:
    """RGB pixels as a JPEG, shrunk if they are larger than `longest_side`."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    image = image.resize(shrunk_size(pixels, longest_side), reducing_gap=2)
    image.save(file, "JPEG", quality=90)
    return file.getvalue()


def encode_frame(header: Header, image: bytes) -> bytes:
    return header.model_dump_json().encode() + b"\n" + image


def decode_frame(payload: bytes) -> tuple[Header, bytes]:
    line = payload[: MAX_HEADER_BYTES + 1].partition(b"\n")[0]
    expected = f"a frame starts with one line of JSON, of at most {MAX_HEADER_BYTES} bytes"
    if len(line) > MAX_HEADER_BYTES:
        raise Refusal(expected)
    try:
        return Header.model_validate_json(line), payload[len(line) + 1 :]
    except ValidationError as error:
        raise Refusal(f"{expected}: {first_fault(error)}") from None


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return ": ".join([*map(str, fault["loc"]), fault["msg"]])
