"""One label for each frame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pvc.tasks import scores
from pvc.tasks.prediction import Prediction
from pvc.tasks.task import Evidence, Output
from pvc.vision.encoding import Array

_MOST_REGRESSED = 4  # up to this many linear outputs are as likely a steering angle or a box


@dataclass(frozen=True)
class Classify(scores.ScoredTask):
    """A single value tells how likely the second of two classes is."""

    kind: str = "classify"

    meaning = "one class is the answer"
    acts_on = "smoothed"
    acts_how = 'It is the majority of the last frames, or "unknown".'
    ranks_channels = True

    @property
    def classes(self) -> int:
        return max(self.values, 2)

    @property
    def _table_kind(self) -> str:
        return "binary" if self.values == 1 else self.scores

    @classmethod
    def could_be(cls, evidence: Evidence) -> bool:
        return scores.is_vector(evidence.shapes[0])

    @classmethod
    def must_be(cls, evidence: Evidence) -> bool:
        ending, values = evidence.endings[0], math.prod(evidence.shapes[0])
        is_told = scores.has_softmax(evidence) or scores.has_class_folders(evidence)
        is_told |= evidence.picks_class
        if len(evidence.shapes) > 1:
            return is_told and bool(evidence.labels)
        if ending == "sigmoid":
            return is_told or values == 1
        are_logits = ending == "linear" and values > _MOST_REGRESSED
        is_likely = are_logits and bool(evidence.labels or evidence.image)
        return is_told or evidence.labels_are_its_own or is_likely

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        if not cls.could_be(evidence):
            raise scores.refusal(cls.kind, "one score a class", evidence)
        values = math.prod(evidence.shapes[0])
        return cls(threshold=evidence.threshold, scores=scores.scores_of(evidence), values=values)

    def notes(self, evidence: Evidence) -> Sequence[str]:
        if evidence.endings[0] != "linear" or evidence.labels or evidence.picks_class:
            return ()
        return [
            "The model ends without a softmax, so its outputs are taken as class logits. "
            "If they are not, give --task raw."
        ]

    def require_steering(self) -> None:
        """Each label has a command."""

    def summary(
        self, labels: Sequence[str], window: int, listed: Callable[[Sequence[str]], str]
    ) -> str:
        unsure = f"unknown below {self.threshold * 100:g}%"
        return f"{listed(labels)}; {unsure}; {self._vote_over(window)}"

    @property
    def answer_words(self) -> int:
        return 4

    def history_words(self, window: int) -> int:
        return scores.smoother_words(self.classes, window)

    def members(
        self, answer: dict[str, Any], values: Sequence[Array], outputs: Sequence[Output]
    ) -> dict[str, Any]:
        encoding = outputs[0].encoding
        (probabilities,) = self.probabilities(values[0], encoding)
        if encoding.is_float and answer["index"] is not None:  # the C has only four decimals
            answer["confidence"] = float(probabilities[answer["index"]])
        return answer | {"probabilities": probabilities}

    def describe(self, prediction: Prediction, outputs: Sequence[Output]) -> Sequence[str]:
        words = (
            [] if prediction.index is None else [f"{prediction.label} {prediction.confidence:.1%}"]
        )
        if prediction.quality == "usable" and not prediction.trusted:
            words.append("(unsure)")
        return [*words, f"smoothed: {prediction.smoothed}"] if prediction.smoothed else words


TASK = Classify
