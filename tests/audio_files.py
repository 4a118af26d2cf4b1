"""Audio files as recorders and converters really leave them."""

import io
import struct
import tempfile
from pathlib import Path

import av
import numpy as np
import soundfile

from ascnet.pipelines.audio.decoding import open_source


def read(path, *span):
    """The samples of a file or of a stretch of it, and the notes on them."""
    with open_source(path) as source:
        return np.concatenate(list(source.blocks(*span))), " ".join(source.notes)


def chirp(rate, seconds=6, channels=2):
    """A rising tone, so that any shift in time shows."""
    times = np.arange(round(rate * seconds))[:, None] / rate
    gains = [0.4, 0.25][:channels]
    return (np.sin(2 * np.pi * (300 * times + 60 * times**2)) * gains).astype("f")


def by_libsndfile(samples, rate, container, subtype=None, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container, **options)
    return file.getvalue()


def by_ffmpeg(samples, rate, container, codec, **options):
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[samples.shape[1]]
    with tempfile.TemporaryDirectory() as folder:
        with av.open(path := Path(folder, "a"), "w", container, options) as output:
            stream = output.add_stream(codec, rate, {"strict": "experimental"}, layout=layout)
            stream.codec_context.bit_rate = 96_000
            if codec == "wavpack":  # whose first choice is 8 bits
                stream.codec_context.format = "s16p"
            frame = av.AudioFrame.from_ndarray(samples.T.copy(), "fltp", layout)
            frame.rate, frame.pts = rate, 0
            output.mux([*stream.encode(frame), *stream.encode(None)])
        return path.read_bytes()


def packed(data, position, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, position, *values)
    return bytes(data)


def with_header_for(samples, seconds, rate, container, subtype=None, **options):
    """All the samples behind the header of the first `seconds`, as after a loss of power."""
    whole, part = (
        by_libsndfile(some, rate, container, subtype, **options)
        for some in (samples, samples[: round(seconds * rate)])
    )
    size = 42 if container == "FLAC" else len(by_libsndfile(samples[:0], rate, container, subtype))
    return part[:size] + whole[size:]


def with_24_bits_in_32(samples, rate, shift, mask=-1):
    """`shift` is 0 as ALSA writes them, or 8 for the top of the word."""
    words = np.round(samples * 2**23).astype("<i4") << shift & mask
    return packed(by_libsndfile(words, rate, "WAV", "PCM_32"), 34, "<H", 24)


def encode(path, samples, rate, codec, **tags):
    with av.open(path, "w") as container:
        container.metadata.update(tags)
        stream = container.add_stream(codec, rate)
        frame = av.AudioFrame.from_ndarray(samples.T.copy(), "fltp", "stereo")
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


def with_wav_sizes(wav, size, riff_size=None):
    data = bytearray(wav)
    struct.pack_into("<I", data, 40, size)
    if riff_size is not None:
        struct.pack_into("<I", data, 4, riff_size)
    return data


def with_extra_chunks(wav):
    data = bytearray(wav)
    data[12:12] = b"JUNK\3\0\0\0abc\0" + b"bext" + struct.pack("<I", 602) + bytes(602)
    struct.pack_into("<I", data, 4, len(data) - 8)
    return data


def with_mp3_frames_times(mp3, factor):
    data = bytearray(mp3)
    at = max(data.find(b"Xing"), data.find(b"Info")) + 8
    struct.pack_into(">I", data, at, int(struct.unpack_from(">I", data, at)[0] * factor))
    return data


def with_ogg_length(ogg, granule):
    data, last = bytearray(ogg), ogg.rfind(b"OggS")
    struct.pack_into("<q", data, last + 6, granule)
    struct.pack_into("<I", data, last + 22, 0)
    checksum = 0
    for byte in data[last:]:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    struct.pack_into("<I", data, last + 22, checksum)
    return data
