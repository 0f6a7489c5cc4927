"""From the light that reaches a lens to the bytes of a frame."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats, Image
from pvc_models.sim.sampling import Colour, log_uniform, sometimes, tinted


@dataclass(frozen=True)
class SensorModel:
    """Sizes are fractions of the frame's width, and levels are fractions of white."""

    brightness: float = 0.45  # the level at which automatic exposure holds the lit wall
    gamma: float = 2.2
    shoulder: float = 0.0  # 0 clips highlights, 1 rolls them off
    black: float = 0.0
    balance: Colour = (1.0, 1.0, 1.0)
    vignette: float = 0.0
    glare: float = 0.0
    blur: float = 0.0
    shake: tuple[float, float] = (0.0, 0.0)
    noise: float = 0.0
    jpeg_quality: int = 0  # 0 leaves the frame uncompressed

    def develop(self, radiance: Floats, rng: np.random.Generator) -> Image:
        """Expose light of shape (channels, rows, columns), and give an RGB or a grey frame."""
        channels, height, width = radiance.shape
        if self.vignette:
            y, x = (np.arange(n, dtype=np.float32) - (n - 1) / 2 for n in (height, width))
            spread = -4 * self.vignette / (width**2 + height**2)
            radiance = radiance * (np.exp(spread * y * y)[:, None] * np.exp(spread * x * x))
        metered = radiance[:, :: 1 + height // 24, :: 1 + width // 24].mean(0).ravel()
        lit = float(np.sort(metered)[int(0.7 * len(metered))])
        gain = self.brightness**self.gamma / (lit + 1e-12)
        balance = self.balance if channels == 3 else (1.0,)
        planes = [
            self._expose(plane * (gain * share), rng)
            for plane, share in zip(radiance, balance, strict=True)
        ]
        frame = cv2.merge(planes[::-1])
        if self.jpeg_quality:
            _, packed = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])
            frame = np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED))
        return np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if channels == 3 else frame)

    def _expose(self, light: Floats, rng: np.random.Generator) -> Image:
        height, width = light.shape
        light = np.minimum(light, 8)
        if self.glare:
            halo = cv2.GaussianBlur(
                cv2.resize(light, (32, 24), interpolation=cv2.INTER_AREA), (0, 0), 2
            )
            light += self.glare * cv2.resize(halo, (width, height))
        if self.blur * width > 0.3:
            light = np.asarray(cv2.GaussianBlur(light, (0, 0), self.blur * width))
        if math.hypot(*self.shake) * width > 1:
            light = np.asarray(cv2.filter2D(light, -1, _streak(self.shake, width)))
        if self.shoulder:
            light = light * (1 + 0.3 * self.shoulder) / (1 + self.shoulder * light)
        level = np.exp(np.log(np.maximum(light, 1e-7)) / self.gamma)
        level = level * (255 * (1 - self.black)) + 255 * self.black
        if self.noise:
            level += rng.standard_normal(light.shape, np.float32) * (255 * self.noise)
        return np.asarray(cv2.convertScaleAbs(np.maximum(level, 0)))


def _streak(shake: tuple[float, float], width: int) -> Floats:
    reach = math.ceil(max(map(abs, shake)) * width / 2)
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    x, y = np.rint(np.outer(shake, np.linspace(-0.5, 0.5, 32)) * width).astype(int) + reach
    np.add.at(kernel, (y, x), 1 / 32)
    return kernel


def random_sensor(rng: np.random.Generator) -> SensorModel:
    shake = sometimes(rng, 0.15, 0, 0.012)
    return SensorModel(
        brightness=rng.uniform(0.3, 0.8) if rng.random() < 0.85 else rng.uniform(0.1, 1.0),
        gamma=2.2 if rng.random() < 0.5 else rng.uniform(1.0, 2.5),
        shoulder=sometimes(rng, 0.4, 0, 1),
        black=sometimes(rng, 0.5, -0.06, 0.1),
        balance=tinted(rng, (1.0, 1.0, 1.0), 0.08),
        vignette=sometimes(rng, 0.7, 0, 1.2),
        glare=sometimes(rng, 0.4, 0, 0.12),
        blur=log_uniform(rng, 0.0005, 0.005),
        shake=(rng.normal(0, shake), rng.normal(0, shake)),
        noise=log_uniform(rng, 0.002, 0.025),
        jpeg_quality=int(sometimes(rng, 0.5, 45, 95)),
    )
