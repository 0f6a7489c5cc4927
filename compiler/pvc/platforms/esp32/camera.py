"""Which mode of the ESP32's camera driver serves a model, and what memory that takes."""

from dataclasses import dataclass

from pvc.errors import Refusal
from pvc.project.boards import Board
from pvc.runtime.app import App
from pvc.tomlfile import nearest
from pvc.vision import Preprocessing

_BUFFERS = 2
_DMA_BYTES = 32_768  # the most that the driver takes in one piece of internal RAM
_DRIVER_BYTES = _DMA_BYTES + 3_072  # with its task and descriptors
_MOST_INTERNAL_FRAME_BYTES = 40_000  # PSRAM can lose raw frames' data, so small ones stay inside
_LONGEST_EXPOSURE = 1200


@dataclass(frozen=True)
class Mode:
    """A square mode sees the central square of what the others see."""

    name: str
    width: int
    height: int
    patience_ms: int = 400  # five frames; after that the camera counts as lost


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
        Mode("HVGA", 480, 320, 1600),
        Mode("VGA", 640, 480, 1600),
    )
}
# Those with square pixels, all the sensor's height and the full frame rate, smallest first.
_CHOSEN_UNASKED = ("96X96", "QQVGA", "240X240", "QVGA", "CIF")


@dataclass(frozen=True)
class Capture:
    mode: Mode
    colour: bool
    external: bool  # the frames are in PSRAM

    @property
    def frame_bytes(self) -> int:
        return _BUFFERS * self.mode.width * self.mode.height * (2 if self.colour else 1)

    @property
    def ram(self) -> int:
        return _DRIVER_BYTES + (0 if self.external else self.frame_bytes)

    @property
    def allocations(self) -> tuple[int, ...]:
        """The large pieces of internal RAM that the driver takes."""
        frames = () if self.external else (self.frame_bytes // _BUFFERS,) * _BUFFERS
        return (_DMA_BYTES, *frames)

    @property
    def external_ram(self) -> int:
        return self.frame_bytes if self.external else 0

    def __str__(self) -> str:
        mode, kind = self.mode, "RGB565" if self.colour else "grey"
        view = "the lens's central square" if mode.width == mode.height else "the lens's full width"
        place = "PSRAM" if self.external else "internal RAM"
        return f"{mode.width}x{mode.height} {kind} frames of {view}, in {place}"


def _smallest_mode(image: Preprocessing, is_sideways: bool) -> Mode:
    """The first with the field of view that training had, and at least as many pixels."""
    left, top, right, bottom = image.region
    sides = image.width / (right - left), image.height / (bottom - top)
    width, height = sides[::-1] if is_sideways else sides
    is_whole = image.region == Preprocessing.region
    needs_full_width = image.resize != "crop" or width > height or not is_whole
    fills = any if image.resize == "letterbox" else all
    modes = [MODES[name] for name in _CHOSEN_UNASKED]
    modes = [mode for mode in modes if mode.width > mode.height or not needs_full_width]
    return next((m for m in modes if fills((m.width >= width, m.height >= height))), modes[-1])


def camera_for(app: App, board: Board) -> Capture | None:
    """None for a model that takes no image."""
    image, settings = app.preprocessing, app.camera
    if image is None:
        return None
    if (settings.exposure or 0) > _LONGEST_EXPOSURE:
        raise Refusal(
            f"camera.exposure: the OV2640 takes 0 to {_LONGEST_EXPOSURE}, not {settings.exposure}"
        )
    if settings.frame_size is None:
        mode = _smallest_mode(image, settings.rotation % 180 > 0)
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
    large = Capture(mode, colour, False).frame_bytes > _MOST_INTERNAL_FRAME_BYTES
    return Capture(mode, colour, large and board.memory.external_ram > 0)
