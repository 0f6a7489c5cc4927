"""Random changes of pose, light, focus and noise that leave a picture's class alone."""

from dataclasses import dataclass

import cv2
import numpy as np

from pvc_models.type_aliases import Pixels


@dataclass(frozen=True)
class Augmentation:
    """The largest change of each kind."""

    degrees: float
    shift: float
    """As a share of the side, like `zoom`."""
    zoom: float
    brightness: float = 0.3
    """The natural logarithm of the gain, like `contrast`, `gamma` and `tint`."""
    contrast: float = 0.25
    gamma: float = 0.25
    tint: float = 0.08
    slope: float = 0.2
    """How much brighter one edge may be than the centre."""
    blur: float = 0.8
    """A Gaussian's deviation in pixels."""
    noise: float = 0.02
    """A deviation, as a share of white."""

    def __call__(self, pictures: Pixels, random: np.random.Generator) -> Pixels:
        moved = np.stack([self._move(picture, random) for picture in pictures])
        return self._relight(moved.reshape(pictures.shape), random)

    def _move(self, picture: Pixels, random: np.random.Generator) -> Pixels:
        height, width = picture.shape[:2]
        turn, zoom, across, down, blur = random.uniform(-1, 1, 5)
        centre = ((width - 1) / 2, (height - 1) / 2)
        matrix = cv2.getRotationMatrix2D(centre, turn * self.degrees, np.exp(zoom * self.zoom))
        matrix[:, 2] += across * self.shift * width, down * self.shift * height
        # Cubic, since linear would leave every training picture softer than the camera's.
        moved = cv2.warpAffine(
            picture, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        if blur > 0.4:
            moved = cv2.GaussianBlur(moved, (0, 0), blur * self.blur)
        return np.asarray(moved, np.uint8)

    def _relight(self, pictures: Pixels, random: np.random.Generator) -> Pixels:
        count, height, width, channels = pictures.shape

        def draw(limit: float, channels: int = 1) -> np.ndarray:
            return random.uniform(-limit, limit, (count, 1, 1, channels)).astype(np.float32)

        levels = (pictures * np.float32(1 / 255)) ** np.exp(draw(self.gamma))
        mean = levels.mean(axis=(1, 2, 3), keepdims=True)
        levels += (levels - mean) * np.expm1(draw(self.contrast))
        levels *= np.exp(draw(self.brightness) + draw(self.tint, channels))
        levels *= 1 + draw(self.slope) * np.linspace(-1, 1, width, dtype=np.float32)[:, None]
        levels *= 1 + draw(self.slope) * np.linspace(-1, 1, height, dtype=np.float32)[:, None, None]
        levels += random.standard_normal(pictures.shape, np.float32) * draw(self.noise)
        return np.asarray(np.rint(levels.clip(0, 1) * 255), np.uint8)
