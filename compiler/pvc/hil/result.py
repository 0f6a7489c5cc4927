"""What `pvc hil` found. `pvc check --rig` reads it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Timing(_Part):
    """Of the model alone, by the board's own clock."""

    method: Literal["measured"] = "measured"
    runs: int = Field(gt=0)
    median_ms: float = Field(ge=0)
    p95_ms: float = Field(ge=0)
    worst_ms: float = Field(ge=0)


class RigResult(_Part):
    format: Literal[1] = 1
    passed: bool
    name: str
    target: str
    board: str
    build_id: str
    emulated: bool  # or not known to be a board
    vectors: int = 0  # sent, and compared byte by byte
    soak_frames: int = 0  # made by the board, and compared by checksum
    failures: tuple[str, ...] = ()
    resets: tuple[str, ...] = ()  # that the vectors survived
    repeats: int = 0  # packets that were sent again
    latency: Timing | None = None  # an emulator has none
    modelled_ms: float | None = None  # the build's prediction
    modelled_two_core_ms: float | None = None
    free_ram: int | None = None  # the least that there has been, in bytes
    free_stack: int | None = None
