"""Keeps a run's results: as an annotated video, and as arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pvc.data.frames import frame_rate
from pvc.data.video import write_video
from pvc.errors import Refusal
from pvc.evaluate.arrays import OutputWriter, is_array
from pvc.evaluate.inputs import Result
from pvc.runtime.app import App
from pvc.runtime.loop import Loop

_STILLS_A_SECOND = 10


@contextmanager
def recording(
    description: App,
    sources: Sequence[str],
    video: Path | None = None,
    outputs: Path | None = None,
    fps: float | None = None,
) -> Iterator[Callable[[Result], None]]:
    """Give a function to call with each result. The files appear only if the run ends well."""
    for path in filter(None, (video, outputs)):
        if path.exists() and any(Path(one).exists() and path.samefile(one) for one in sources):
            raise Refusal(f"{path}: this is an input, and would be lost: give another name")
    with ExitStack() as files:
        writer = append = None
        if outputs:
            writer = files.enter_context(OutputWriter(outputs, description.outputs))
        if video:
            from pvc.evaluate.overlay import annotate

            loop = Loop(description)
            fps = fps or (None if is_array(sources[0]) else frame_rate(sources[0]))
            append = files.enter_context(write_video(video, fps or _STILLS_A_SECOND))

        def record(result: Result) -> None:
            if writer:
                writer.append(result.prediction.outputs)
            if append:
                if result.pixels is None:
                    raise Refusal(f"{result.source}: it holds no uint8 frames to make a video of")
                answer = result.prediction
                append(annotate(result.pixels, loop.marks(answer), loop.mask(answer)))

        yield record
