import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from ascnet.pipelines.audio.clips import ClipFormat, clips_of
from ascnet.pipelines.audio.content import bandwidth_hz
from ascnet.pipelines.audio.decoding import from_array, open_source
from ascnet.pipelines.audio.wav import audio_outruns_header
from ascnet.pipelines.support.errors import UnreadableError
from tests import audio_files

RATE = 16_000


def sine(seconds=3, rate=RATE):
    times = np.arange(seconds * rate) / rate
    return np.stack([0.5 * np.sin(2 * np.pi * hz * times) for hz in (441.3, 663.7)], 1).astype("f")


def read(path, *span):
    with open_source(path) as source:
        return np.concatenate(list(source.blocks(*span)))


def wav_bytes():
    file = io.BytesIO()
    soundfile.write(file, sine(), RATE, format="WAV")
    return bytearray(file.getvalue())


@pytest.mark.parametrize(
    ("name", "container", "subtype", "tolerance"),
    [
        ("a.wav", "WAV", "PCM_U8", 1e-2),
        ("a.WAV", "WAV", "PCM_16", 1e-4),
        ("a.wav", "WAV", "PCM_24", 1e-6),
        ("a.wav", "WAV", "PCM_32", 1e-6),
        ("a.wav", "WAV", "FLOAT", 0),
        ("a.wav", "WAV", "DOUBLE", 0),
        ("a.wav", "WAVEX", "PCM_24", 1e-6),
        ("a.wav", "RF64", "PCM_24", 1e-6),
        ("é ß:1.flac", "FLAC", "PCM_24", 1e-6),
        ("really-flac.wav", "FLAC", "PCM_24", 1e-6),
    ],
)
def test_lossless_files_give_their_samples(tmp_path, name, container, subtype, tolerance):
    soundfile.write(tmp_path / name, sine(), RATE, subtype, format=container)
    np.testing.assert_allclose(read(tmp_path / name), sine(), atol=tolerance)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_files_and_stretches_of_them_match_libsndfile(tmp_path, suffix):
    path = tmp_path / f"a:b.{suffix}"
    soundfile.write(path, sine(), RATE)
    expected = soundfile.read(path)[0]
    np.testing.assert_allclose(read(path), expected, atol=1e-4)
    np.testing.assert_allclose(read(path, 0.5, 1), expected[8000:16_000], atol=1e-4)
    np.testing.assert_allclose(read(path, 2, 2.5), expected[32_000:40_000], atol=1e-4)
    with pytest.raises(UnreadableError, match="ends before 9 s"):
        read(path, 9)


def test_m4a(tmp_path):
    audio_files.encode(tmp_path / "a.m4a", sine(), RATE, "aac")
    assert np.abs(read(tmp_path / "a.m4a")[: 3 * RATE] - sine()).mean() < 0.01


@pytest.mark.parametrize("size", [0, 4000, 10**7, 2**32 - 1])
@pytest.mark.parametrize("riff_size", [None, 0, 36])
def test_a_wrong_length_in_the_header_loses_nothing(tmp_path, size, riff_size):
    (tmp_path / "a.wav").write_bytes(audio_files.with_wav_sizes(wav_bytes(), size, riff_size))
    np.testing.assert_allclose(read(tmp_path / "a.wav"), sine(), atol=1e-4)


@pytest.mark.parametrize("tail", [b"", b"LIST\4\0\0\0INFO", b"TAG" + b"\1" * 125])
def test_extra_chunks_are_not_audio(tmp_path, tail):
    (tmp_path / "a.wav").write_bytes(audio_files.with_extra_chunks(wav_bytes()) + tail)
    np.testing.assert_allclose(read(tmp_path / "a.wav"), sine(), atol=1e-4)


@pytest.mark.parametrize("factor", [0.3, 5])
def test_mp3_with_a_wrong_frame_count(tmp_path, factor):
    path = tmp_path / "a.mp3"
    soundfile.write(path, sine(), RATE)
    clean = read(path)
    path.write_bytes(audio_files.with_mp3_frames_times(path.read_bytes(), factor))
    np.testing.assert_allclose(read(path)[: len(clean)], clean, atol=1e-4)


@pytest.mark.parametrize("granule", [100, 10**9])
def test_ogg_with_a_wrong_frame_count(tmp_path, granule):
    path = tmp_path / "a.ogg"
    soundfile.write(path, sine(9), RATE)
    clean = read(path)
    path.write_bytes(audio_files.with_ogg_length(path.read_bytes(), granule))
    np.testing.assert_allclose(read(path)[: len(clean)], clean, atol=1e-4)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (bytes(wav_bytes()[:44]), "no samples"),
        (b"Dear diary, " * 99, "not audio"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not audio"),
    ],
)
def test_what_is_not_audio_is_named_with_the_cause(tmp_path, contents, cause):
    soundfile.write(tmp_path / "other.wav", sine(), RATE)
    (tmp_path / "a.wav").write_bytes(contents)
    with pytest.raises(UnreadableError, match=cause):
        read(tmp_path / "a.wav")


def test_nan_and_pickles_and_absurd_sizes_are_refused(tmp_path):
    soundfile.write(tmp_path / "nan.wav", sine() * np.nan, RATE, "FLOAT")
    soundfile.write(tmp_path / "slow.wav", sine(), 10)
    np.save(tmp_path / "pickle.npy", np.array([[print]]), allow_pickle=True)
    for name, cause in {"nan.wav": "NaN", "slow.wav": "rate", "pickle.npy": "not a .npy"}.items():
        with pytest.raises(UnreadableError, match=cause):
            read(tmp_path / name)
    with pytest.raises(UnreadableError, match="48000 channels"):
        from_array(sine().T, RATE)


def test_integer_samples_are_scaled():
    for pcm in ((sine() * 2**15).astype(np.int16), (sine() * 128 + 128).round().astype(np.uint8)):
        np.testing.assert_allclose(next(from_array(pcm, RATE).blocks()), sine(), atol=1e-2)


@pytest.mark.parametrize("rate", [8000, 44_100, 192_000])
def test_any_rate_and_channel_count_gives_the_same_clip(rate):
    source = from_array(np.hstack([sine(1, rate), np.ones((rate, 3))]), rate)
    for channels, expected in ((2, sine(1)), (1, sine(1).mean(1, keepdims=True))):
        (clip,) = clips_of(source, source.blocks(), ClipFormat(RATE, RATE, channels))
        np.testing.assert_allclose(clip[300:-300], expected[300:-300], atol=1e-3)


def test_bandwidth_is_found_by_content():
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=48_000))
    assert bandwidth_hz(np.fft.irfft(spectrum), 48_000) == 24_000
    spectrum[8000:] = 0
    assert bandwidth_hz(np.fft.irfft(spectrum), 48_000) == pytest.approx(8000, rel=0.1)


@given(
    st.lists(st.tuples(st.integers(4, 60), st.integers(0, 255)), max_size=6), st.integers(0, 300)
)
def test_fuzzed_headers_give_samples_or_a_cause(tmp_path_factory, changes, length):
    data = wav_bytes()[: 44 + length]
    for position, byte in changes:
        data[position % len(data)] = byte
    assert audio_outruns_header(io.BytesIO(data)) in (True, False)
    path = tmp_path_factory.getbasetemp() / "fuzzed.wav"
    path.write_bytes(data)
    try:
        assert np.isfinite(read(path)).all()
    except UnreadableError as error:
        assert str(error)


def test_tags_need_not_be_unicode(tmp_path):
    path = tmp_path / "a.ogg"
    title = b"caf\xe9".decode(errors="surrogateescape")
    audio_files.encode(path, sine(), RATE, "flac", title=title)
    assert b"caf\xe9" in path.read_bytes()
    np.testing.assert_allclose(read(path), sine(), atol=1e-4)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize(
    ("container", "endian", "channels"),
    [("WAV", "FILE", 1), ("WAV", "BIG", 2), ("WAVEX", "FILE", 3), ("RF64", "FILE", 2)],
)
def test_pcm_is_bit_for_bit_libsndfiles(tmp_path, subtype, container, endian, channels):
    path = tmp_path / "a.wav"
    samples = np.random.default_rng(0).uniform(-1.1, 1.1, (70 * RATE + 1, channels)).clip(-1, 1)
    soundfile.write(path, samples, RATE, subtype, endian, container)
    for cut_off in (0, 1001):
        path.write_bytes(path.read_bytes()[: -cut_off or None])
        expected = soundfile.read(path, dtype="float32", always_2d=True)[0]
        np.testing.assert_array_equal(read(path), expected)
        np.testing.assert_array_equal(read(path, 1, 69), expected[RATE : 69 * RATE])
