"""A LiteRT file: the program, then a zip that holds the card and the program's checksum."""

import json
import queue
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import xxhash

from ascnet.inference.card import CARD_FILE, Card
from ascnet.pipelines.support.cores import in_threads, usable_cores
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.native_output import native_output_hidden

MOST_COPIES, MOST_COPIED_BYTES = 8, 2**27


def write_litert(
    path: Path, program: bytes, card: Card, files: Mapping[str, str] | None = None
) -> None:
    """`files` are texts by name, to attach beside the card."""
    path.write_bytes(program)
    with zipfile.ZipFile(path, "a") as appended:  # LiteRT's own way of attaching files
        for name, text in {CARD_FILE: json.dumps(card.to_dict()), **(files or {})}.items():
            appended.writestr(name, text.encode(errors="backslashreplace"))
        appended.comment = _checksum(program)


def read_litert(path: Path) -> tuple[bytes, Card]:
    try:
        with zipfile.ZipFile(path) as appended:
            card, checksum = json.loads(appended.read(CARD_FILE)), appended.comment
            start = appended.infolist()[0].header_offset
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not an ascnet model.") from error
    with path.open("rb") as file:
        program = file.read(start)
    if _checksum(program) != checksum:
        raise InputError(f"{path} is damaged.")
    return program, Card.from_dict(card)


class Interpreters:
    """Scores a batch of clips side by side, since LiteRT's FFT uses only one thread."""

    def __init__(self, program: bytes) -> None:
        cores = usable_cores()
        self._copies = max(1, min(cores, MOST_COPIES, MOST_COPIED_BYTES // len(program)))
        self._idle: queue.SimpleQueue = queue.SimpleQueue()
        with native_output_hidden():
            from ai_edge_litert.interpreter import Interpreter

            for _ in range(self._copies):
                interpreter = Interpreter(model_content=program, num_threads=cores // self._copies)
                interpreter.allocate_tensors()
                self._idle.put(runner := interpreter.get_signature_runner())
        ((self._input, details),) = runner.get_input_details().items()
        self._shape = details["shape"]  # a file for MediaPipe takes its channels interleaved

    def __call__(self, clips: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
        rows = list(in_threads(self._run, clips, self._copies))
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    def _run(self, clip: np.ndarray) -> dict[str, np.ndarray]:
        runner = self._idle.get()
        try:
            return runner(**{self._input: clip.reshape(self._shape)})
        finally:
            self._idle.put(runner)


def _checksum(program: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(program).encode()
