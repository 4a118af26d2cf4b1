"""One pass over a recording, which gives its samples or clips and then its `Content`."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import xxhash

from ascnet.pipelines.audio.clips import ClipFormat, clips_of
from ascnet.pipelines.audio.content import Content, bandwidth_hz
from ascnet.pipelines.audio.decoding import Source, open_source
from ascnet.pipelines.corpora.corpus import Recording


class Listener:
    def __init__(self, source: Source, start_s: float = 0, end_s: float | None = None) -> None:
        self.source, self._span_s = source, (start_s, end_s)
        self._hash = xxhash.xxh3_64()
        self._length = 0
        self._stereo = False
        self._bandwidth_hz = 0.0

    def blocks(self) -> Iterator[np.ndarray]:
        for block in self.source.blocks(*self._span_s):
            self._hash.update(np.ascontiguousarray(block).data)
            if not self.source.bands:
                if not self._bandwidth_hz:
                    self._bandwidth_hz = bandwidth_hz(block[:, 0], self.source.rate_hz)
                if not self._stereo and block.shape[1] > 1:
                    self._stereo = bool((block[::61, 0] != block[::61, 1]).any())
            self._length += len(block)
            yield block

    def clips(self, clip_format: ClipFormat) -> Iterator[np.ndarray]:
        return clips_of(self.source, self.blocks(), clip_format)

    def content(self) -> Content:
        """Of all that has been heard so far."""
        seconds = self._length / self.source.rate_hz
        return Content(self._hash.hexdigest(), seconds, self._stereo, self._bandwidth_hz)


@contextmanager
def listening(recording: Recording, map_rate_hz: float) -> Iterator[Listener]:
    with open_source(recording.path, map_rate_hz) as source:
        yield Listener(source, recording.start_s, recording.end_s)
