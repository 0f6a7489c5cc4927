"""How well each smoother window does on a labelled drive, and which one to choose."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pvc.common.parallel import in_parallel
from pvc.common.progress import progress
from pvc.data.frames import count_frames, frame_rate, read_frames
from pvc.data.images import class_folders
from pvc.errors import Refusal
from pvc.evaluate.folder import require_classifier
from pvc.evaluate.inputs import Result
from pvc.evaluate.timeline import read_timeline
from pvc.runtime.model import Model
from pvc.tasks.classify.metric import Scores
from pvc.tasks.classify.smoother import Smoother
from pvc.tasks.label_matching import match_labels

UNLABELLED = "-"  # for frames that are not to be scored, such as those between two labels
WINDOWS = (1, 3, 5, 7, 9, 11, 15)
MARGIN = 5  # frames on each side of a change of label that do not count as steady
GOOD_ENOUGH = 0.0025  # of the steady frames: a longer window must gain more than this


@dataclass(frozen=True)
class WindowScore:
    """A stretch is a run of frames with one true label. An unknown answer counts as wrong."""

    window: int
    accuracy: float
    steady_accuracy: float | None  # None where all frames are near a change
    steady_errors: int
    delay_frames: float | None  # the mean, from a change until the answer follows it
    worst_delay_frames: int | None
    missed: int  # stretches in which the answer was never right
    switches: int  # changes of the answer


@dataclass(frozen=True)
class Drive:
    scores: Scores  # of the likeliest label, frame by frame
    float_scores: Scores | None
    agreement: float | None
    fps: float | None
    changes: int
    windows: list[WindowScore]
    recommended: int


def score_windows(
    truth: Sequence[int | None],
    votes: Sequence[int | None],
    classes: int,
    windows: Iterable[int] = WINDOWS,
) -> list[WindowScore]:
    """Put each frame's vote through the firmware's smoother, once for each window.

    A frame whose truth is None votes, and is then left out of every figure but `switches`.
    """
    labelled = np.array([label is not None for label in truth])
    true = np.array([label for label in truth if label is not None])
    changes = (np.flatnonzero(np.diff(true)) + 1).tolist()
    steady = np.ones(len(true), bool)
    for change in changes:
        steady[max(change - MARGIN, 0) : change + MARGIN] = False
    stretches = list(itertools.pairwise([0, *changes, len(true)]))

    def score(window: int) -> WindowScore:
        answers = list(map(Smoother(classes, window).vote, votes))
        right = np.array(answers)[labelled] == true
        waits = [int(right[a:b].argmax()) if right[a:b].any() else None for a, b in stretches]
        delays = [wait for wait in waits[1:] if wait is not None]
        return WindowScore(
            window,
            accuracy=float(right.mean()),
            steady_accuracy=float(right[steady].mean()) if steady.any() else None,
            steady_errors=int((~right[steady]).sum()),
            delay_frames=float(np.mean(delays)) if delays else None,
            worst_delay_frames=max(delays, default=None),
            missed=waits.count(None),
            switches=sum(a != b for a, b in itertools.pairwise(answers)),
        )

    return [score(window) for window in sorted(set(windows))]


def recommend(scores: Sequence[WindowScore]) -> int:
    """The shortest window that is about as steady as the best, of those that may be chosen.

    A window is left out if it misses more stretches than the two shortest do: a stretch that only
    a stray frame gets right is lost to any smoothing.
    """

    def steadiness(score: WindowScore) -> float:
        return score.accuracy if score.steady_accuracy is None else score.steady_accuracy

    allowed = max(score.missed for score in scores[:2])
    fit = [score for score in scores if score.missed <= allowed]
    best = max(map(steadiness, fit))
    return min(score.window for score in fit if steadiness(score) >= best - GOOD_ENOUGH)


def labels_beside(data: Path) -> Path | None:
    """The CSV that goes with a drive: `labels.csv` in its folder, or the video's namesake."""
    if data.is_dir() and sum(map(bool, class_folders(data).values())) > 1:
        return None
    folder, name = (data, "labels.csv") if data.is_dir() else (data.parent, f"{data.stem}.csv")
    return next((path for path in folder.iterdir() if path.name.lower() == name.lower()), None)


def evaluate_drive(
    model: Model,
    data: Path,
    labels: Path,
    *,
    float_model: Model | None = None,
    fps: float | None = None,
    record: Callable[[Result], None] | None = None,
) -> Drive:
    """`data` is a video or a folder of frames, and `labels` is its CSV."""
    require_classifier(model)
    timeline = read_timeline(labels)
    given = dict.fromkeys(row.label for row in timeline.rows)
    indices = match_labels([name for name in given if name != UNLABELLED], model.labels, labels)
    if not indices:
        raise Refusal(f"{labels}: no row has a label")
    if timeline.timed and data.is_dir() and not fps:
        raise Refusal(f"{labels}: it gives times, and a folder of frames has none: give --fps")
    names, seconds, votes, found, float_found = [], [], [], [], []
    model.reset()
    with closing(read_frames(data)) as frames:
        answers = in_parallel(
            lambda f: (f, model.predict(f.pixels), float_model and float_model.predict(f.pixels)),
            frames,
        )
        for frame, answer, other in progress(answers, "Driving", count_frames(data)):
            if data.is_dir():
                names.append(Path(frame.source).relative_to(data).as_posix())
            seconds.append(frame.index / fps if fps else frame.seconds or 0.0)
            if record:
                record(Result(frame.source, frame.index, model.smooth(answer), frame.pixels))
            votes.append(answer.vote)
            found.append(answer.index)
            float_found.append(other.index if other else -1)
    truth = [indices.get(name) for name in timeline.by_frame(names, seconds)]
    windows = score_windows(truth, votes, len(model.labels), [*WINDOWS, model.description.window])
    scored = [row for row in zip(truth, found, float_found, strict=True) if row[0] is not None]
    true, built, in_float = zip(*scored, strict=True)
    return Drive(
        Scores.of(model.labels, true, built),
        Scores.of(model.labels, true, in_float) if float_model else None,
        float(np.mean(np.equal(built, in_float))) if float_model else None,
        fps or frame_rate(data),
        int(np.count_nonzero(np.diff(true))),
        windows,
        recommend(windows),
    )
