"""Which mode of the ESP32's camera driver serves a model, and what memory that takes."""

from dataclasses import dataclass, replace

from pvc.errors import Refusal
from pvc.platforms.esp32.board import table_of
from pvc.project.boards import Board
from pvc.runtime.app import App
from pvc.tomlfile import nearest
from pvc.vision import Preprocessing

_BUFFERS = 2
_DMA_BYTES = 32_768  # the most that the driver takes in one piece of internal RAM
_DRIVER_BYTES = _DMA_BYTES + 3_072  # with its task and descriptors
_MOST_INTERNAL_FRAME_BYTES = 40_000  # PSRAM can lose raw frames' data, so small ones stay inside
_LONGEST_EXPOSURE = 1200
_SLOW_PATIENCE_MS = 1600


@dataclass(frozen=True)
class Mode:
    """A square mode sees the central square of what the others see."""

    name: str
    width: int
    height: int
    patience_ms: int = 400  # five frames; after that the camera counts as lost

    def fps(self, core: str) -> float:
        """Of an OV2640's raw frames, computed from its clocks. The S3's driver runs it faster."""
        return 5000 / self.patience_ms * (1 if core == "esp32" else 2)

    def nearest(self, modes: list["Mode"]) -> "Mode":
        """The first of them that sees as much, in as many pixels; or else the last."""
        wide = [mode for mode in modes if mode.width > mode.height or self.width == self.height]
        return next(
            (m for m in wide if m.width >= self.width and m.height >= self.height), wide[-1]
        )


MODES = {
    mode.name: mode
    for mode in (
        Mode("96X96", 96, 96),
        Mode("QQVGA", 160, 120),
        Mode("QCIF", 176, 144),
        Mode("HQVGA", 240, 176),
        Mode("240X240", 240, 240),
        Mode("QVGA", 320, 240),
        Mode("CIF", 400, 296),
        Mode("HVGA", 480, 320, _SLOW_PATIENCE_MS),
        Mode("VGA", 640, 480, _SLOW_PATIENCE_MS),
    )
}
# Those with square pixels, all the sensor's height and the full frame rate, smallest first.
_CHOSEN_UNASKED = ("96X96", "QQVGA", "240X240", "QVGA", "CIF")
# These sensors skip pixels where the others scale, so only some modes see all that the lens does.
# The GC2145 reads out all its 1600x1200 pixels for each, which is slow.
_WHOLE_VIEWS = {
    "gc2145": [
        replace(MODES[name], patience_ms=_SLOW_PATIENCE_MS) for name in ("240X240", "QVGA", "CIF")
    ],
    "gc0308": [MODES[name] for name in ("96X96", "QQVGA", "240X240", "QVGA", "VGA")],
}


@dataclass(frozen=True)
class Capture:
    mode: Mode
    colour: bool
    has_psram: bool

    @property
    def frame_bytes(self) -> int:
        return self.mode.width * self.mode.height * (2 if self.colour else 1)

    @property
    def external(self) -> bool:
        """Whether the driver's frames are in PSRAM."""
        return self.has_psram and _BUFFERS * self.frame_bytes > _MOST_INTERNAL_FRAME_BYTES

    @property
    def _internal_frames(self) -> int:
        """Beside the driver's there is the robot's copy, which is in PSRAM if there is any."""
        return (0 if self.external else _BUFFERS) + (0 if self.has_psram else 1)

    @property
    def ram(self) -> int:
        return _DRIVER_BYTES + self._internal_frames * self.frame_bytes

    @property
    def allocations(self) -> tuple[int, ...]:
        """The large pieces of internal RAM that the camera takes."""
        return (_DMA_BYTES, *(self.frame_bytes,) * self._internal_frames)

    @property
    def external_ram(self) -> int:
        return (_BUFFERS + 1 - self._internal_frames) * self.frame_bytes

    @property
    def by_sensor(self) -> dict[str, "Capture"]:
        """This as the usual one, and the nearest with the same view on the other sensors."""
        others = {sensor: self.mode.nearest(modes) for sensor, modes in _WHOLE_VIEWS.items()}
        return {"usual": self} | {key: replace(self, mode=mode) for key, mode in others.items()}

    def __str__(self) -> str:
        mode, kind = self.mode, "RGB565" if self.colour else "grey"
        view = "the lens's central square" if mode.width == mode.height else "the lens's full width"
        place = "PSRAM" if self.external else "internal RAM"
        return f"{mode.width}x{mode.height} {kind} frames of {view}, in {place}"


def _smallest_mode(image: Preprocessing, rotation: int) -> Mode:
    """The first with the field of view that training had, and at least as many pixels."""
    width, height = (image.height, image.width) if rotation % 180 else (image.width, image.height)
    is_whole = image.region == Preprocessing.region
    needs_full_width = image.resize != "crop" or width > height or not is_whole
    modes = [MODES[name] for name in _CHOSEN_UNASKED]
    modes = [mode for mode in modes if mode.width > mode.height or not needs_full_width]
    return next((m for m in modes if image.is_filled_by(m.width, m.height, rotation)), modes[-1])


def camera_for(app: App, board: Board) -> Capture | None:
    """None for a model that takes no image, and for a board with no camera."""
    image, settings = app.preprocessing, app.camera
    if image is None or table_of(board).camera is None:
        return None
    if (settings.exposure or 0) > _LONGEST_EXPOSURE:
        raise Refusal(
            f"camera.exposure: the sensors take 0 to {_LONGEST_EXPOSURE}, not {settings.exposure}"
        )
    if settings.frame_size is None:
        mode = _smallest_mode(image, settings.rotation)
    else:
        name = settings.frame_size.strip().upper().removeprefix("FRAMESIZE_")
        by_name = MODES | {f"{mode.width}X{mode.height}": mode for mode in MODES.values()}
        if name not in by_name:
            raise Refusal(
                f"camera.frame_size: the ESP32's camera has no mode {settings.frame_size!r}; "
                f"{nearest(name, MODES)}"
            )
        mode = by_name[name]
    colour = image.channels == 3 and image.binarize == "off"
    return Capture(mode, colour, board.memory.external_ram > 0)
