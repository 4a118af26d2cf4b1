"""Audio files as recorders and converters really leave them."""

import struct

import av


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
