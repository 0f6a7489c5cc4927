"""Puts what `pvc run` is given through a model: images, folders, videos, cameras and arrays."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from pvc.common.parallel import in_parallel
from pvc.data.frames import Frame, count_frames, is_camera, read_frames
from pvc.data.images import Pixels, is_image, list_images, read_image
from pvc.errors import Refusal
from pvc.evaluate import arrays
from pvc.runtime.model import Model
from pvc.tasks.prediction import Prediction


@dataclass(frozen=True)
class Result:
    source: str
    index: int | None  # within a video, a camera or an array
    prediction: Prediction
    pixels: Pixels | None = None  # None for a sample that is no picture
    seconds: float | None = None

    @property
    def place(self) -> str:
        return self.source if self.index is None else f"{self.source}[{self.index}]"


def run_sources(model: Model, sources: Sequence[str]) -> Generator[Result, None, None]:
    """A result for each frame. A folder, a video and a camera are each smoothed as a sequence."""
    for source in sources:
        if not (is_camera(source) or Path(source).exists()):
            raise Refusal(f"{source}: no such file or folder; a camera is usb[:N] or picamera")
    for kind, group in groupby(sources, _kind):
        if kind == "arrays":
            yield from _arrays(model, [Path(source) for source in group])
        elif kind == "stills":
            yield from _stills(model, [Path(source) for source in group])
        else:
            for source in group:
                yield from _sequence(model, source)


def count_results(sources: Sequence[str]) -> int | None:
    """How many to expect, for a progress bar."""
    counts = [None if arrays.is_array(source) else count_frames(source) for source in sources]
    return None if None in counts else sum(filter(None, counts))


def _kind(source: str) -> str:
    if not Path(source).is_file():
        return "sequences"
    return "arrays" if arrays.is_array(source) else "stills" if is_image(Path(source)) else "videos"


def _stills(model: Model, paths: Sequence[Path]) -> Iterator[Result]:
    def result(path: Path) -> Result:
        pixels = read_image(path)
        return Result(str(path), None, model.predict(pixels), pixels)

    return in_parallel(result, paths)


def _sequence(model: Model, source: str) -> Iterator[Result]:
    def result(frame: Frame, prediction: Prediction) -> Result:
        return Result(frame.source, frame.index, prediction, frame.pixels, frame.seconds)

    def smoothed(results: Iterator[Result]) -> Iterator[Result]:
        model.reset()
        return (replace(one, prediction=model.smooth(one.prediction)) for one in results)

    model.preprocessor()
    if is_camera(source):  # one frame at a time: any frame read ahead would be a stale one
        yield from (result(*pair) for pair in model.watch(source))
    elif Path(source).is_dir() and (images := list_images(Path(source))):
        yield from smoothed(_stills(model, images))
    else:
        with closing(read_frames(source)) as frames:
            yield from smoothed(in_parallel(lambda f: result(f, model.predict(f.pixels)), frames))


def _arrays(model: Model, paths: Sequence[Path]) -> Iterator[Result]:
    ends = model.description.inputs
    if len(paths) % len(ends):
        names = ", ".join(end.name for end in ends)
        raise Refusal(f"the model has {len(ends)} inputs, so give a .npy for each of {names}")
    for start in range(0, len(paths), len(ends)):
        yield from _batch(model, paths[start : start + len(ends)])


def _batch(model: Model, paths: Sequence[Path]) -> Iterator[Result]:
    description, first = model.description, arrays.open_array(paths[0])
    one_image = description.preprocessing and len(paths) == 1
    if one_image and arrays.holds_frames(first, description.inputs[0]):
        answers = in_parallel(lambda one: (model.predict(one), one), arrays.as_frames(first))
    else:
        samples = arrays.samples(paths, description.inputs)
        answers = in_parallel(lambda sample: (model.run(*sample), None), samples)
    try:
        for index, (prediction, pixels) in enumerate(answers):
            yield Result(str(paths[0]), index, prediction, pixels)
    except Refusal as refusal:
        raise Refusal(f"{', '.join(map(str, paths))}: {refusal}") from None
