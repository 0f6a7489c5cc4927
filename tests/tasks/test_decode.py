"""Outputs to answers, and the vote over time."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pvc.errors import Refusal
from pvc.runtime.app import App, TensorSpec
from pvc.runtime.model import Model
from pvc.tasks.classify import Classify
from pvc.tasks.classify.smoother import Smoother
from pvc.tasks.grid import Grid
from pvc.vision import FLOAT, Encoding

PROBABILITIES = Encoding("int8", 1 / 256, -128)


class Echo:
    def run(self, inputs):
        return list(inputs)


def decoder_of(task, encoding):
    """From an output, through the frame loop, to a prediction."""
    shape = (*getattr(task, "grid", ()), task.values)
    specs = (TensorSpec("scores", shape, encoding.dtype, encoding.scale, encoding.zero_point),)
    return Model(Echo(), App("net", specs, specs, task.labels(()), task=task)).run


def answer_of(prediction):
    return prediction.index, prediction.confidence, prediction.vote


@pytest.mark.parametrize("encoding", [Encoding("int8", 0.11, 7), Encoding("uint8", 0.05, 100)])
@pytest.mark.parametrize("values", [1, 2, 1000])
def test_logits_give_a_true_probability(encoding, values):
    decoder = decoder_of(Classify(scores="logits", values=values), encoding)
    for real in np.random.default_rng(0).normal(0, 2, (50, values)):
        output = encoding.encode(real)
        logits = encoding.decode(output) if values > 1 else [0, encoding.decode(output)[0]]
        expected = np.exp(logits) / np.exp(logits).sum()
        label, confidence, _ = answer_of(decoder(output))
        assert label == expected.argmax()
        assert confidence == pytest.approx(expected.max(), abs=2e-3)


@pytest.mark.parametrize("encoding", [PROBABILITIES, FLOAT])
def test_a_frame_below_the_threshold_votes_unknown(encoding):
    decoder = decoder_of(Classify(values=3, threshold=0.5), encoding)
    assert answer_of(decoder(encoding.encode([0.25, 0.5, 0.25]))) == (1, 0.5, 1)
    assert answer_of(decoder(encoding.encode([0.375, 0.375, 0.25]))) == (0, 0.375, None)


def test_one_sigmoid_tells_two_labels_apart():
    decoder = decoder_of(Classify(values=1), PROBABILITIES)
    assert answer_of(decoder(PROBABILITIES.encode([0.125])))[:2] == (0, 0.875)
    assert answer_of(decoder(PROBABILITIES.encode([0.75])))[:2] == (1, 0.75)


def test_an_output_of_another_size_is_refused():
    with pytest.raises(Refusal, match="3 of int8"):
        Classify(values=3).for_decoder([np.zeros(2, np.int8)], [TensorSpec("", (3,), "int8")])


def points(cells, encoding=PROBABILITIES, side=12):
    """`cells` has a label and a probability by row and column."""
    grid = np.tile([1.0, 0, 0], (side, side, 1))
    for place, (label, probability) in cells.items():
        grid[place][[0, label]] = 1 - probability, probability
    task = Grid(values=3, grid=(side, side), input_size=(8 * side, 8 * side))
    return decoder_of(task, encoding)(encoding.encode(grid)).points


@pytest.mark.parametrize("encoding", [PROBABILITIES, FLOAT])
def test_touching_cells_of_one_class_are_one_object(encoding):
    u_shape = dict.fromkeys([(1, 1), (1, 5), (2, 1), (2, 5), (3, 2), (3, 3), (3, 4)], (1, 0.625))
    found = points(u_shape | {(3, 3): (1, 0.75), (4, 4): (2, 0.875), (9, 9): (1, 0.375)}, encoding)
    assert [(p.label, p.x, p.y, p.box) for p in found] == [
        ("2", 36, 36, (32, 32, 8, 8)),
        ("1", 28, 20, (8, 8, 40, 24)),
    ]
    assert [p.confidence for p in found] == pytest.approx([0.875, 0.75], abs=0.003)


def test_a_crowded_grid_keeps_its_best_points():
    cells = {(2 * (n // 8), 2 * (n % 8)): (1, (160 + n) / 256) for n in range(64)}
    best = [(160 + n) / 256 for n in range(63, 31, -1)]
    assert [p.confidence for p in points(cells, side=16)] == pytest.approx(best, abs=1e-4)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 9), st.lists(st.none() | st.integers(0, 3), max_size=60))
def test_the_smoother_gives_the_majority_and_a_tie_keeps_the_answer(window, votes):
    smoother, answer = Smoother(4, window), None
    for count, vote in enumerate(votes, 1):
        tally = Counter(votes[max(count - window, 0) : count])
        leaders = {label for label, got in tally.items() if got == max(tally.values())}
        earlier, answer = answer, smoother.vote(vote)
        assert answer == earlier if earlier in leaders else answer in leaders


def test_a_reset_forgets_the_votes():
    smoother = Smoother(2, 5)
    assert [smoother.vote(0) for _ in range(5)] == [0] * 5
    smoother.reset()
    assert smoother.vote(1) == 1
