"""Damaged, stale and joined files give every sample that is there, at its own time."""

import functools

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascnet.pipelines.audio import packets
from ascnet.pipelines.audio.decoding import open_source
from ascnet.pipelines.audio.headers import flac_length
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import UnreadableError
from tests import audio_files
from tests.audio_files import by_ffmpeg, by_libsndfile, chirp, packed, read

RATE = 16_000
ID3 = b"ID3\3\0\0\0\0\x20\0" + np.random.default_rng(0).bytes(4096)  # as with a cover picture
ENCODERS = {
    "mp3": lambda x, rate: by_libsndfile(
        x, rate, "MP3", bitrate_mode="CONSTANT", compression_level=0.5
    ),
    "aac": lambda x, rate: by_ffmpeg(x, rate, "adts", "aac"),
    "m4a": lambda x, rate: by_ffmpeg(x, rate, "mp4", "aac"),
    "flac": lambda x, rate: by_libsndfile(x, rate, "FLAC"),
    "ogg": lambda x, rate: by_libsndfile(x, rate, "OGG"),
    "opus": lambda x, rate: by_ffmpeg(x, rate, "ogg", "libopus"),
    "webm": lambda x, rate: by_ffmpeg(x, rate, "webm", "libopus", cluster_time_limit="500"),
    "mkv": lambda x, rate: by_ffmpeg(x, rate, "matroska", "aac"),
    "wma": lambda x, rate: by_ffmpeg(x, rate, "asf", "wmav2"),
    "wv": lambda x, rate: by_ffmpeg(x, rate, "wv", "wavpack"),
    "oga": lambda x, rate: by_ffmpeg(x, rate, "ogg", "flac"),
    "caf": lambda x, rate: by_ffmpeg(x, rate, "caf", "alac"),
}


@functools.cache
def encoded(kind, rate=48_000, seconds=8, channels=2):
    return ENCODERS[kind](chirp(rate, seconds, channels), rate)


@pytest.fixture
def saved(tmp_path):
    def save(contents):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.sound"
        path.write_bytes(contents)
        return path

    return save


def assert_stretches_match(path, rate, tolerance=2e-3):
    """In any order. One sample's shift of the chirp is 0.01 or more at 48 kHz."""
    whole = read(path)[0]
    for start in np.random.default_rng(0).permutation(np.arange(0, len(whole) - rate, 0.77 * rate)):
        start, end = round(start), round(start) + rate // 2
        stretch = read(path, start / rate, end / rate)[0]
        assert np.abs(stretch - whole[start:end]).mean() <= tolerance, start / rate


@pytest.mark.parametrize("kind", ENCODERS)
def test_stretches_start_on_their_sample(saved, kind):
    path = saved(encoded(kind, 48_000 if kind in ("opus", "webm") else 44_100))
    assert_stretches_match(path, 48_000 if kind in ("opus", "webm") else 44_100)
    assert not read(path)[1]


def test_stretches_are_exact_where_rounded_times_meet_frames_of_many_sizes(saved, tmp_path):
    random = np.random.default_rng(0)
    bursts = random.normal(0, 0.1, (960_000, 2)) * np.repeat(random.random((400, 1)) > 0.8, 2400, 0)
    ogg = saved(by_libsndfile(bursts, 48_000, "OGG"))
    with av.open(ogg) as source, av.open(path := tmp_path / "a.webm", "w") as output:
        stream = output.add_stream_from_template(source.streams.audio[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            output.mux(packet)
    assert_stretches_match(path, 48_000, 1e-6)


def test_a_file_that_changed_is_not_read_through_an_old_index(saved):
    path = saved(encoded("mp3"))
    assert read(path, 5, 6)[0].shape == (48_000, 2)
    path.write_bytes(encoded("mp3", RATE, 8, 1))
    np.testing.assert_allclose(read(path, 5, 6)[0], chirp(RATE, 8, 1)[80_000:96_000], atol=0.03)


def test_a_file_without_a_length_can_be_measured(saved):
    with open_source(
        saved(by_ffmpeg(chirp(48_000), 48_000, "webm", "libopus", live="1"))
    ) as source:
        assert (source.length, source.measured_s()) == (0, 6)


@pytest.mark.parametrize("junk", [bytes(1500), ID3[-1500:]], ids=["zeros", "noise"])
@pytest.mark.parametrize("kind", ["mp3", "aac", "m4a", "flac", "opus", "webm", "wma", "wv"])
def test_lost_bytes_lose_their_own_audio_and_later_times_stay(saved, kind, junk):
    data = encoded(kind)
    at = len(data) // 2
    clean = read(saved(data))[0]
    samples, notes = read(path := saved(data[:at] + junk + data[at + len(junk) :]))
    assert 2.5 < float(notes.split("lost at ")[1].split()[0]) < 5.5
    assert (samples == 0).all(1).mean() < 0.15
    np.testing.assert_allclose(samples[:96_000], clean[:96_000], atol=1e-6)
    assert abs(len(samples) - len(clean)) <= 1024
    # ADTS has no times and no fixed bit rate, so its loss is known only to about a frame.
    late = len(samples) - len(clean) if kind == "aac" else 0
    assert np.abs(samples[288_000 + late :][:48_000] - clean[288_000:336_000]).mean() < 2e-3
    assert_stretches_match(path, 48_000, 0.01 if kind == "opus" else 2e-3)


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("mp3", lambda data: data + bytes(4096)),
        ("aac", lambda data: data[:-60]),
        ("flac", lambda data: data[:-300]),
    ],
)
def test_a_bad_end_is_reported_and_the_rest_is_read(saved, kind, spoil):
    samples, notes = read(saved(spoil(encoded(kind))))
    assert (len(samples) > 7.8 * 48_000, "cut off" in notes) == (True, True)
    np.testing.assert_array_equal(samples[:370_000], read(saved(encoded(kind)))[0][:370_000])


APE = packed(b"APETAGEX" + bytes(24), 8, "<4I", 2000, 4096 + 32, 0, 0x80000000)


@pytest.mark.parametrize("tag", [b"TAG" + bytes(125), ID3, APE + ID3[-4096:] + APE], ids=len)
@pytest.mark.parametrize("kind", ["mp3", "aac", "flac"])
def test_a_tag_at_the_end_is_no_damage(saved, kind, tag):
    samples, notes = read(saved(encoded(kind) + tag))
    np.testing.assert_array_equal(samples[:384_000], read(saved(encoded(kind)))[0][:384_000])
    assert not notes


def test_threads_read_stretches_of_one_file_at_once(saved):
    path = saved(encoded("mp3"))
    starts = np.random.default_rng(0).integers(0, 7, 40).tolist()
    whole = read(path)[0]
    for start, stretch in zip(starts, in_threads(lambda s: read(path, s, s + 1)[0], starts, 4)):
        np.testing.assert_allclose(stretch, whole[start * 48_000 :][:48_000], atol=1e-6)


@pytest.mark.parametrize("kind", ["mp3", "aac", "m4a", "ogg", "webm"])
def test_rows_decode_little_more_than_themselves(saved, kind, monkeypatch):
    """Counted in packets read, which no load on the machine changes."""
    path, seen, demux = saved(encoded(kind, RATE, 60, 1)), [], packets._demux
    monkeypatch.setattr(packets, "_demux", lambda *a: (seen.append(0) or p for p in demux(*a)))
    read(path)
    once = len(seen)
    for start in np.random.default_rng(0).permutation(12) * 5:
        read(path, start, start + 5)
    assert once < len(seen) - once < 3 * once  # one pass indexes MP3 and ADTS, undecoded


@pytest.mark.parametrize("tag", [b"", ID3, b"TAG" + bytes(125) + ID3], ids=["bare", "v2", "both"])
def test_tags_between_joined_mp3_files_take_no_time(saved, tag):
    part = encoded("mp3", 48_000, 3)
    samples, _ = read(path := saved(part + tag + part))
    assert len(samples) / 48_000 == pytest.approx(6.05, abs=0.05)
    assert_stretches_match(path, 48_000)


@pytest.mark.parametrize(("rate", "channels"), [(48_000, 2), (32_000, 2), (24_000, 1), (48_000, 1)])
@pytest.mark.parametrize("kind", ["mp3", "aac", "ogg"])
def test_joined_streams_follow_the_first_ones_rate_and_channels(saved, kind, rate, channels):
    path = saved(encoded(kind, 48_000, 3) + encoded(kind, rate, 3, channels))
    samples, notes = read(path)
    assert (f"at {rate} Hz" in notes) == ((rate, channels) != (48_000, 2))
    assert samples.shape == (pytest.approx(6.1 * 48_000, abs=0.15 * 48_000), 2)
    spectrum = np.abs(np.fft.rfft(samples[4 * 48_000 : 5 * 48_000, 1])) ** 2
    assert np.average(range(len(spectrum)), weights=spectrum) == pytest.approx(470, abs=15)
    assert_stretches_match(path, 48_000, 2e-3 if rate == 48_000 else 0.015)


@pytest.mark.parametrize("seconds", [0, 1, 5.9])
@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [
        ("WAV", "PCM_16", "BIG"),
        ("WAVEX", "PCM_24", "FILE"),
        ("WAV", "FLOAT", "FILE"),
        ("RF64", "PCM_24", "FILE"),
        ("W64", "PCM_16", "FILE"),
        ("AIFF", "PCM_24", "FILE"),
        ("CAF", "PCM_16", "FILE"),
        ("CAF", "PCM_24", "LITTLE"),
        ("AU", "ULAW", "FILE"),
        ("FLAC", "PCM_16", "FILE"),
    ],
)
def test_a_stale_header_loses_nothing(saved, container, subtype, endian, seconds):
    form = RATE, container, subtype
    seconds = seconds or 0.001 * (container == "FLAC")  # libsndfile writes no empty FLAC
    expected = read(saved(by_libsndfile(chirp(RATE), *form, endian=endian)))[0]
    path = saved(audio_files.with_header_for(chirp(RATE), seconds, *form, endian=endian))
    samples, notes = read(path)
    np.testing.assert_array_equal(samples, expected)
    np.testing.assert_array_equal(read(path, 4, 5)[0], expected[4 * RATE : 5 * RATE])
    assert "true end" in notes


@pytest.mark.parametrize("total", [0, 12 * RATE])
def test_flac_that_claims_no_length_or_too_much(saved, total):
    samples, notes = read(saved(packed(encoded("flac", RATE, 6), 22, ">I", total)))
    np.testing.assert_allclose(samples, chirp(RATE), atol=1e-4)
    assert not notes


@given(st.integers(1, 600_000), st.sampled_from([8000, 11_025, 11_000, 44_100, 50_010]))
@settings(max_examples=25)
def test_the_last_flac_frame_tells_the_length(tmp_path_factory, samples, rate):
    path = tmp_path_factory.getbasetemp() / "length.flac"
    path.write_bytes(by_libsndfile(np.zeros(samples), rate, "FLAC"))
    with path.open("rb") as file:
        assert flac_length(file) == samples


@pytest.mark.parametrize("padding", [bytes(9), bytes(200_000), b"\xff" * 512], ids=len)
@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AIFF"])
def test_padding_after_a_whole_file_is_not_audio(saved, container, padding):
    samples, notes = read(saved(by_libsndfile(chirp(RATE), RATE, container) + padding))
    np.testing.assert_allclose(samples, chirp(RATE), atol=1e-4)
    assert not notes


@pytest.mark.parametrize("silent_s", [3, 6])
def test_silence_past_a_stale_header_is_kept_unless_it_ends_a_sound(saved, silent_s):
    samples = chirp(RATE)
    samples[: silent_s * RATE] = 0
    path = saved(audio_files.with_header_for(samples, 1, RATE, "WAV"))
    np.testing.assert_allclose(read(path)[0], samples, atol=1e-4)


@pytest.mark.parametrize(("shift", "mask"), [(0, 0xFFFFFF), (0, -1), (8, -1)])
def test_24_bits_in_4_bytes(saved, shift, mask):
    path = saved(audio_files.with_24_bits_in_32(chirp(RATE), RATE, shift, mask))
    np.testing.assert_allclose(read(path)[0], chirp(RATE), atol=2e-7)


@pytest.mark.parametrize("container", ["w64", "wav", "caf", "matroska"])
def test_float_samples_above_one_are_kept(saved, container):
    loud = 9 * chirp(96_000, 1)
    np.testing.assert_array_equal(
        read(saved(by_ffmpeg(loud, 96_000, container, "pcm_f32le")))[0], loud
    )


@functools.cache
def small_files():
    samples = chirp(8000, 1.5, 1)
    containers = ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "AU", "FLAC", "MP3"]
    return [
        *(by_libsndfile(samples, 8000, container) for container in containers),
        audio_files.with_24_bits_in_32(samples, 8000, 0),
        by_libsndfile(samples, 8000, "OGG") * 2,
        by_ffmpeg(samples, 8000, "adts", "aac"),
    ]


@pytest.mark.parametrize("number", range(12))
@given(
    changes=st.lists(st.tuples(st.integers(4, 140) | st.integers(4, 9999), st.binary(max_size=4))),
    length=st.integers(5, 300) | st.just(None),
    start_s=st.sampled_from([0, 1.2]),
)
def test_fuzzed_files_give_samples_or_a_cause(tmp_path_factory, number, changes, length, start_s):
    data = bytearray(small_files()[number][:length])
    for position, some in changes:
        data[position % len(data) : position % len(data) + len(some)] = some
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes(data)
    try:
        samples = read(path, start_s)[0]
    except UnreadableError as error:
        assert str(error)
    else:
        assert (samples.dtype, samples.ndim, np.isfinite(samples).all()) == (np.float32, 2, True)
