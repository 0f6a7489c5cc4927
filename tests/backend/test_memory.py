"""The arena planner and its check, with no model."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pvc.backend.memory.arena import LiveRange, live_bytes, place
from pvc.backend.memory.replay import Access, Event, OverlapError, replay

lives = st.tuples(st.integers(1, 500), st.integers(0, 8), st.integers(0, 4))


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(lives, min_size=1, max_size=14), st.sampled_from([None, 2000, 4000]))
def test_live_buffers_never_overlap_and_stay_in_their_blocks(specifications, largest):
    buffers = [LiveRange("", 4 * words, first, first + n) for words, first, n in specifications]
    layout = place(buffers, largest and [largest] * len(buffers))
    assert max(layout.blocks) <= (largest or 1 << 30)
    assert sum(layout.blocks) >= max(live_bytes(buffers))
    for buffer in buffers:
        block, offset = layout.places[buffer]
        assert offset % 4 == 0 and 0 <= offset <= layout.blocks[block] - buffer.size
    for a, b in combinations(buffers, 2):
        (block_a, at_a), (block_b, at_b) = layout.places[a], layout.places[b]
        together = block_a == block_b and a.first <= b.last and b.first <= a.last
        assert not together or at_a + a.size <= at_b or at_b + b.size <= at_a


def chain(count):
    buffers = [LiveRange("input", 8000, 0, 0)]
    for moment in range(count):
        buffers.append(LiveRange("", 8000, moment, moment + 1, buffers[-1], 400))
    return buffers


def test_outputs_overwrite_their_inputs_and_sink():
    assert 8000 + 6 * 400 <= sum(place(chain(6)).blocks) < 8000 + 7 * 400


def test_moving_them_back_up_reaches_the_bound():
    layout = place(chain(6), may_move=True)
    assert layout.blocks == (8400,) and len(layout.origins) == 5


def test_a_lasting_buffer_is_kept_out_of_the_middle():
    buffers = [LiveRange("", 400, moment, moment + 1) for moment in range(12)]
    buffers += [LiveRange("kept", 48, moment, 14) for moment in (2, 5, 8)] + [
        LiveRange("", 800, 14, 14)
    ]
    assert sum(place(buffers).blocks) == max(live_bytes(buffers))


def test_a_buffer_larger_than_a_block_has_no_place():
    assert place([LiveRange("", 1004, 0, 0)], [1000]) is None


@pytest.mark.parametrize(
    ("sizes", "fits"),
    [((1100, 760), True), ((960, 820), False), ((600, 600, 600), False), ((540, 540, 700), True)],
)
def test_each_region_holds_one_block(sizes, fits):
    layout = place([LiveRange("", size, 0, 0) for size in sizes], [1104, 768])
    assert bool(layout) == fits
    assert not layout or (len(layout.blocks) == 2 and min(layout.blocks) <= 768)


def rows(tensor, offset, capacity, start, end):
    return [Access(tensor, 0, offset, capacity, start, end)]


def test_the_check_accepts_a_ring_that_is_read_in_time():
    events = [Event("write", writes=rows("ring", 0, 20, 10 * y, 10 * y + 10)) for y in range(3)]
    assert replay([20], [*events, Event("read", rows("ring", 0, 20, 10, 30))]) is None
    with pytest.raises(OverlapError, match="at late, ring"):
        replay([20], [*events, Event("late", rows("ring", 0, 20, 9, 30))])


@pytest.mark.parametrize(
    ("event", "problem"),
    [
        (Event("layer", rows("in", 8, 8, 0, 8), rows("out", 1, 8, 0, 8)), "at layer, in"),
        (Event("layer", rows("other", 0, 8, 0, 1)), "at layer, other"),
        (Event("layer", writes=rows("out", 0, 8, 0, 8) + rows("scratch", 7, 1, 0, 1)), "out"),
        (Event("layer", writes=rows("out", 9, 8, 0, 1)), "outside its block"),
    ],
)
def test_the_check_names_a_byte_that_is_wrong(event, problem):
    with pytest.raises(OverlapError, match=problem):
        replay([16], [Event("start", writes=rows("in", 8, 8, 0, 8)), event])
