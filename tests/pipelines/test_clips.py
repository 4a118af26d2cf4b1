import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascnet.pipelines.audio.clips import cut


@pytest.mark.parametrize(
    ("samples", "starts"),
    [(100, [0]), (101, [0]), (124, [0]), (125, [0, 25]), (199, [0, 99]), (301, [0, 100, 200])],
)
def test_a_small_remainder_is_dropped_and_a_larger_one_ends_a_clip(samples, starts):
    clips = list(cut([np.arange(samples)], 100))
    np.testing.assert_array_equal(clips, [np.arange(start, start + 100) for start in starts])


def test_a_short_recording_repeats():
    (clip,) = cut([np.array([[1, 2], [3, 4]])], 5)
    assert clip.tolist() == [[1, 2], [3, 4], [1, 2], [3, 4], [1, 2]]


@given(st.integers(1, 500), st.integers(1, 90), st.lists(st.integers(0, 500), max_size=9))
def test_clips_do_not_depend_on_how_the_stream_is_blocked(samples, length, breaks):
    signal = np.arange(samples)
    streamed = list(cut(np.split(signal, sorted(breaks)), length))
    np.testing.assert_array_equal(streamed, list(cut([signal], length)))
