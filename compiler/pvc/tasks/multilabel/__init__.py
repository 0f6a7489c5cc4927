"""A yes or a no for each label."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pvc.errors import Refusal
from pvc.tasks import scores
from pvc.tasks.prediction import Prediction
from pvc.tasks.task import Evidence, Output
from pvc.vision.encoding import Array

_MOST_LISTED = 8


@dataclass(frozen=True, eq=False)
class Labels(Prediction):
    labels: tuple[str, ...] = ()  # those that are present
    confidences: dict[str, float] = field(default_factory=dict)  # of every label
    smoothed_labels: tuple[str, ...] | None = None  # from `step` and `watch`


@dataclass(frozen=True)
class Multilabel(scores.ScoredTask):
    kind: str = "multilabel"

    meaning = "each value is a yes or no of its own"
    acts_on = "smoothed_labels"
    acts_how = "They are the labels that most of the last frames have."
    uses = ("classify",)
    prediction_type = Labels

    @property
    def _table_kind(self) -> str:
        return "probabilities"  # each logit has a sigmoid of its own

    @classmethod
    def could_be(cls, evidence: Evidence) -> bool:
        return scores.is_vector(evidence.shapes[0]) and not scores.has_softmax(evidence)

    @classmethod
    def must_be(cls, evidence: Evidence) -> bool:
        has_sigmoids = evidence.endings == ("sigmoid",) and math.prod(evidence.shapes[0]) > 1
        picks_one = evidence.picks_class or scores.has_class_folders(evidence)
        return has_sigmoids and bool(evidence.labels) and not picks_one

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        if scores.has_softmax(evidence):
            raise Refusal("--task multilabel needs a sigmoid or logits; a softmax picks one class")
        if not cls.could_be(evidence):
            raise scores.refusal(cls.kind, "one score a class", evidence)
        values = math.prod(evidence.shapes[0])
        return cls(threshold=evidence.threshold, scores=scores.scores_of(evidence), values=values)

    def labels(self, given: tuple[str, ...]) -> tuple[str, ...]:
        labels = super().labels(given)
        if len(set(labels)) < len(labels):
            raise ValueError("each answer of a multilabel model needs a label of its own")
        return labels

    def summary(
        self, labels: Sequence[str], window: int, listed: Callable[[Sequence[str]], str]
    ) -> str:
        least = f"{self.threshold * 100:g}%"
        return f"yes or no, from {least}, for each of {listed(labels)}; {self._vote_over(window)}"

    @property
    def answer_words(self) -> int:
        return 3 * self.classes

    def history_words(self, window: int) -> int:
        return self.classes * scores.smoother_words(1, window)

    def ram_bytes(self, window: int) -> int:
        return super().ram_bytes(window) + 12 * self.classes  # the C++ result's list

    def members(
        self, answer: dict[str, Any], values: Sequence[Array], outputs: Sequence[Output]
    ) -> dict[str, Any]:
        lists = {key: tuple(value) for key, value in answer.items() if isinstance(value, list)}
        (probabilities,) = self.probabilities(values[0], outputs[0].encoding)
        return answer | lists | {"probabilities": probabilities}

    def describe(self, prediction: Labels, outputs: Sequence[Output]) -> Sequence[str]:
        words = [
            f"{label} {'yes' if label in prediction.labels else 'no'} ({confidence:.1%})"
            for label, confidence in prediction.confidences.items()
            if self.classes <= _MOST_LISTED or label in prediction.labels
        ]
        if prediction.smoothed_labels is not None:
            words.append(f"smoothed: {', '.join(prediction.smoothed_labels) or 'none'}")
        return words or ["nothing found"]


TASK = Multilabel
