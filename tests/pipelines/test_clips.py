import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascnet.pipelines.audio.clips import ClipFormat, clips_of, cut
from ascnet.pipelines.audio.decoding import from_array

RATE = 8000
NOISE = np.random.default_rng(0).normal(0, 0.1, (RATE, 8)).astype(np.float32)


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


def heard(samples, channels):
    source = from_array(samples, RATE)
    (clip,) = clips_of(source, source.blocks(), ClipFormat(RATE, RATE, channels))
    return clip, " ".join(source.notes)


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 1), (0, 0)])
@pytest.mark.parametrize("silent_channels", [0, 1, 4])
def test_stereo_is_untouched_also_beside_silent_channels(gains, silent_channels):
    stereo = NOISE[:, :2] * np.float32(gains)
    samples = np.pad(stereo, [(0, 0), (0, silent_channels)])
    for channels, expected in ((2, stereo), (1, (stereo[:, :1] + stereo[:, 1:]) / 2)):
        clip, notes = heard(samples, channels)
        assert (np.array_equal(clip, expected), notes) == (True, "")


@pytest.mark.parametrize(
    ("gains", "pair", "numbers"),
    [
        ([0, 0, 1, 1], [2, 3], "3, 4."),
        ([0, 0, 1, 0, 0, 0], [2, 2], "3."),
        ([1e-5, 0, 1], [2, 2], "3."),
    ],
)
def test_the_channels_with_the_sound_are_heard_at_their_level(gains, pair, numbers):
    clip, notes = heard(NOISE[:, : len(gains)] * gains, 2)
    np.testing.assert_array_equal(clip, NOISE[:, pair])
    assert notes.endswith(f"mixed: {numbers}")


@given(st.lists(st.sampled_from([0, 0.1, 1]), min_size=3, max_size=8), st.integers(1, 2))
def test_no_channel_with_sound_is_lost(gains, channels):
    samples = NOISE[:, : len(gains)] * gains
    shares = np.linalg.lstsq(samples, heard(samples, channels)[0].mean(1))[0]
    assert (shares[np.flatnonzero(gains)] > 0.1).all()


@given(st.lists(st.sampled_from([-1, 1]), min_size=2, max_size=8), st.integers(1, 2))
def test_copies_of_a_sound_never_cancel(signs, channels):
    clip, _ = heard(NOISE[:, :1] * signs, channels)
    np.testing.assert_allclose(clip, np.tile(NOISE[:, :1] * signs[0], channels), atol=1e-6)


def test_opposed_channels_are_reported_but_a_short_opposed_end_changes_nothing():
    assert "opposite phase" in heard(NOISE[:, :1] * [1, -0.8], 1)[1]
    source, blocks = from_array(NOISE[:, :2], RATE), [NOISE[:, :2], NOISE[:99, :1] * [1, -1]]
    (clip,) = clips_of(source, blocks, ClipFormat(RATE, RATE + 99, 2))
    np.testing.assert_array_equal(clip, np.concatenate(blocks))
