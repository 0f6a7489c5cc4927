"""The default regressor's error on held-out stretches, as a share of a constant guess's.

    python benchmarks/regressor.py [FOLDER]

FOLDER holds one drive and its `values.csv`. Without it, the drive is simulated.
"""

import csv
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

from pvc.build.pipeline import build
from pvc.data.annotations.values import read_values
from pvc.data.images import read_image
from pvc.evaluate.engines import built_model
from pvc.evaluate.figures import score
from pvc_models.training.job import Options
from pvc_models.training.run import train

WIDTH, HEIGHT, FLOOR = 160, 120, 1400
FRAMES, STRETCH = 224, 11  # every fifth stretch is for the test, which leaves 180 frames


def simulated_drive(count, seed):
    """A car weaves between two tapes in a room: its frames, and the angle to the lane ahead."""
    random = np.random.default_rng(seed)

    def clouds(cells, size):
        return cv2.resize(random.normal(size=(*cells, 3)), size, interpolation=cv2.INTER_CUBIC)

    def wave(longest):
        periods = random.uniform(longest / 3, longest, (4, 1))
        return np.sin(2 * np.pi * (np.arange(count + 40) / periods + random.random((4, 1)))).mean(0)

    course = wave(140) * 1.8
    lane = np.cumsum(np.exp(1j * course)) * 4
    lane += (1 + 1j) * FLOOR / 2 - lane.mean()
    floor = random.uniform(110, 180, 3) + 6 * clouds((20, 20), (FLOOR, FLOOR))
    floor += 9 * clouds((300, 30), (FLOOR, FLOOR))[..., :1]
    tape = random.uniform(20, 200, 3) * (0.4, 0.6, 1)
    for side in (-22j, 22j):
        edge = lane + side * np.exp(1j * course)
        cv2.polylines(floor, [np.int32(np.c_[edge.real, edge.imag])], False, tape, 4)
    room = 120 + 45 * clouds((3, 40), (1200, 44)) + 25 * clouds((12, 200), (1200, 44))
    places = lane + 16j * wave(50) * np.exp(1j * course)
    headings = course + 0.3 * wave(35)
    down, across = np.mgrid[7 : HEIGHT - 37, -WIDTH // 2 : WIDTH // 2]
    seen = (110 + 1j * across) * 22 / down
    for index in range(count):
        place, facing = places[index], np.exp(1j * headings[index])
        ground = (place + seen * facing).astype(np.complex64)
        below = cv2.remap(floor, ground.real.copy(), ground.imag.copy(), cv2.INTER_LINEAR)
        above = np.roll(room, -round(headings[index] * 120), axis=1)[:, :WIDTH]
        frame = cv2.GaussianBlur(np.vstack([above, below]), (0, 0), 0.8) * random.uniform(0.9, 1.1)
        angle = 90 + np.angle((lane[index + 16] - place) / facing, deg=True)
        yield np.uint8((frame + random.normal(0, 3, frame.shape)).clip(0, 255)), round(angle)


def write_parts(drive, folder):
    rows = {"train": [], "test": []}
    for index, (frame, value) in enumerate(drive):
        part = "test" if index // STRETCH % 5 == 2 else "train"
        (folder / part).mkdir(exist_ok=True)
        Image.fromarray(frame).save(folder / part / f"{index}.png")
        rows[part].append((f"{index}.png", value))
    for part, values in rows.items():
        with (folder / part / "values.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("file", "steering"), *values])


def main():
    drive = simulated_drive(FRAMES, seed=2)
    if len(sys.argv) > 1:
        images = read_values(Path(sys.argv[1])).images[:FRAMES]
        drive = ((read_image(image.path), image.values[0]) for image in images)
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_parts(drive, folder)
        started = time.process_time()
        train("regressor", Options(data=folder / "train"), folder / "model")
        seconds = time.process_time() - started
        built = build(folder / "model", target="host", out=folder / "build")
        mae, constant = score(built_model(built), folder / "test").values.values()
    print(f"int8 error {mae:.3g}, {mae / constant:.2f} of a constant's; {seconds:.0f} CPU seconds")


if __name__ == "__main__":
    main()
