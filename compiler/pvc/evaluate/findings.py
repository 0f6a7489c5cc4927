"""What `pvc eval` found, as its JSON document. Scripts rely on these keys."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pvc.evaluate.drive import Drive
from pvc.evaluate.folder import Evaluation
from pvc.evaluate.scoring import Scores

Document = dict[str, Any]
MOST_CLASSES_IN_MATRIX = 256


def _of_scores(scores: Scores, float_scores: Scores | None, agreement: float | None) -> Document:
    classes = scores.classes
    return {
        "images": scores.count,
        "accuracy": scores.accuracy,
        "float_accuracy": float_scores and float_scores.accuracy,
        "agreement": agreement,
        "classes": [asdict(one) for one in classes],
        "confusion": scores.confusion if len(classes) <= MOST_CLASSES_IN_MATRIX else None,
    }


def of_folder(evaluation: Evaluation, layers: Sequence[Document]) -> Document:
    return _of_scores(evaluation.scores, evaluation.float_scores, evaluation.agreement) | {
        "probability_error": evaluation.probability_error,
        "untrusted": evaluation.untrusted,
        "worst_layers": list(layers),
        "mistakes": [vars(one) | {"image": str(one.image)} for one in evaluation.mistakes],
        "notes": list(evaluation.notes),
    }


def of_drive(drive: Drive, window: int) -> Document:
    def milliseconds(frames: float | None) -> float | None:
        return None if frames is None or not drive.fps else 1000 * frames / drive.fps

    return _of_scores(drive.scores, drive.float_scores, drive.agreement) | {
        "fps": drive.fps,
        "changes": drive.changes,
        "windows": [asdict(w) | {"delay_ms": milliseconds(w.delay_frames)} for w in drive.windows],
        "window": window,
        "recommended_window": drive.recommended,
    }
