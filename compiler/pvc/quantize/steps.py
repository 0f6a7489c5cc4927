"""The quantiser's optional steps, and the check that none of them makes the result worse.

Each step helps most models and harms a few. So the model is quantised again without each, on a few
samples. Where that looks better it is done on all of them, and the better result is kept.
"""

from collections.abc import Callable
from enum import Enum
from typing import Protocol

import numpy as np

from pvc.ir import Array

_FEWEST_SAMPLES, _SAMPLE_SHARE = 3, 1 / 16
_NOTICEABLE = 0.9  # of the squared error; less of a gain is not worth quantising again
_DECISIVE = 0.5  # so large a gain counts even if it comes from one sample, as a rare object's does
_DEVIATIONS = 2.0


class OptionalStep(Enum):
    """In the order in which they are checked: the likeliest to harm comes first."""

    CORRECT_DRIFT = "bias correction for earlier layers"
    CORRECT_BIASES = "bias correction for rounded weights"
    CLIP_RANGES = "clipping of rare values"
    EQUALIZE = "equalisation"
    SPLIT_SWISH = "splitting of swish layers"
    COMPENSATE_ROUNDING = "compensated rounding of weights"


Steps = frozenset[OptionalStep]
Numbers = tuple[int, ...]  # of samples
# These change the float graph.
REWRITES = frozenset({OptionalStep.EQUALIZE, OptionalStep.SPLIT_SWISH})


class Trials(Protocol):
    """Each gives the loss of each sample that it is scored on."""

    def full(self, steps: Steps, numbers: Numbers | None = None) -> Array:
        """Quantised on all samples, and scored on these or on all."""

    def quick(self, steps: Steps, numbers: Numbers) -> Array:
        """With the ranges of all samples, but corrected and scored on these alone."""

    def rough(self, steps: Steps, numbers: Numbers) -> Array:
        """With even its ranges from these samples, and with plainly rounded weights."""


def _is_clearly_lower(challenger: Array, holder: Array) -> bool:
    """By a paired test over the samples, as two roundings of one model differ by chance too."""
    gains = holder - challenger
    is_steady = gains.mean() > _DEVIATIONS * gains.std() / np.sqrt(len(gains))
    return bool(challenger.sum() < (_NOTICEABLE if is_steady else _DECISIVE) * holder.sum())


def _seems_harmful(step: OptionalStep, steps: Steps, trials: Trials, numbers: Numbers) -> bool:
    with_step: Callable[[Steps, Numbers], Array]
    if step in REWRITES:  # nothing that is known of the present graph holds for the other
        without, with_step = trials.rough, trials.rough
    elif step is OptionalStep.CORRECT_DRIFT:  # a few samples do not drift as all do
        without, with_step = trials.quick, trials.full
    else:
        without, with_step = trials.quick, trials.quick
    return _is_clearly_lower(without(steps - {step}, numbers), with_step(steps, numbers))


def helpful_steps(steps: Steps, trials: Trials, doubts: Array) -> Steps:
    """`doubts` says how undecided each sample's scores are in float. Harm shows most in those."""
    count = max(round(_SAMPLE_SHARE * len(doubts)), _FEWEST_SAMPLES)
    shuffled = np.random.default_rng(0).permutation(len(doubts))
    numbers = tuple(shuffled[np.argsort(-doubts[shuffled], kind="stable")[:count]].tolist())
    for step in OptionalStep:
        if (
            step in steps
            and _seems_harmful(step, steps, trials, numbers)
            and _is_clearly_lower(trials.full(steps - {step}), trials.full(steps))
        ):
            steps -= {step}
    return steps
