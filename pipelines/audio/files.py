"""A file's identity, under which facts about it are kept, and a part of a file as a file."""

import io
import os
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple


class Stamp(NamedTuple):
    """It changes when the file does."""

    path: Path
    size: int
    changed_ns: tuple[int, int]

    @classmethod
    def of(cls, path: Path) -> Stamp:
        status = path.stat()
        return cls(path.absolute(), status.st_size, (status.st_mtime_ns, status.st_ctime_ns))


class Window(io.RawIOBase):
    """The bytes of `file` in `span`, for a decoder to take as a whole file."""

    def __init__(self, file: BinaryIO, span: range) -> None:
        self._file, self._span = file, span
        self.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (self._span.start, self._file.tell(), self._span.stop)[whence]
        return self._file.seek(max(origin + offset, self._span.start)) - self._span.start

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(max(0, min(len(buffer), self._span.stop - self._file.tell())))
        buffer[: len(data)] = data
        return len(data)
