import io

import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from ascnet.pipelines.audio.clips import ClipFormat, clips_of
from ascnet.pipelines.audio.content import bandwidth_hz
from ascnet.pipelines.audio.decoding import from_array, holds_sound
from ascnet.pipelines.support.errors import UnreadableError
from tests import audio_files

RATE = 16_000


def sine(seconds=3, rate=RATE):
    times = np.arange(seconds * rate) / rate
    return np.stack([0.5 * np.sin(2 * np.pi * hz * times) for hz in (441.3, 663.7)], 1).astype("f")


def read(path, *span):
    return audio_files.read(path, *span)[0]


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
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.wav\n#EXT-X-ENDLIST\n", "not audio"),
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


@pytest.mark.parametrize("gain", [1, 1e-3])
def test_16_bit_values_in_a_wider_type_keep_their_level(gain):
    pcm = (sine() * gain * 2**15).astype(np.int16)
    for wide in (pcm.astype(np.int32), pcm.astype(np.int64), pcm.tolist()):
        np.testing.assert_array_equal(next(from_array(wide, RATE).blocks()), pcm / 2**15)


@pytest.mark.parametrize(
    ("subtype", "gain"), [("PCM_16", 1), ("PCM_16", 1e-4), ("PCM_24", 1e-5), ("PCM_32", 1e-3)]
)
def test_int32_as_readers_return_it_keeps_its_level(tmp_path, subtype, gain):
    soundfile.write(path := tmp_path / "a.wav", sine() * gain, RATE, subtype)
    for pcm in (soundfile.read(path, dtype="int32")[0], wavfile.read(path)[1]):
        np.testing.assert_array_equal(next(from_array(pcm, RATE).blocks()), read(path))


@pytest.mark.parametrize(("dtype", "scale"), [("int64", 2**23), ("int64", 2**40), ("uint32", 999)])
def test_integers_of_unknown_scale_are_refused(dtype, scale):
    with pytest.raises(UnreadableError, match="full scale"):
        from_array((np.abs(sine()) * scale).astype(dtype), RATE)


def test_sound_is_found_under_any_name(tmp_path):
    files = {
        "REC001": wav_bytes(),
        "a.dat": audio_files.by_ffmpeg(sine(), RATE, "adts", "aac"),
        "peaks.sfk": b"RIFF\0\0\0\0SFPK",
        "photo.heic": b"\0\0\0\x18ftypheic" + bytes(99),
        "list.m3u": b"#EXTM3U\nREC001\n",
        "notes": "text".encode("utf-16"),
    }
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    assert [name for name in [*files, "gone"] if holds_sound(tmp_path / name)] == [*files][:2]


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
