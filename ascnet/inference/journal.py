"""The finished work of a `predict --out`, kept beside its output until that is written."""

import base64
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.inference.predictor import Job, Prediction, Predictor, Result
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.audio.files import Stamp
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.progress import say
from ascnet.pipelines.support.storage import digest_of, writing
from ascnet.version import VERSION

KEY_LENGTH = len(digest_of(None))


@contextmanager
def resuming(predictor: Predictor, model: list[Stamp], out: Path) -> Iterator[Predictor]:
    """The predictor, keeping its results until the block succeeds, and reusing those it kept."""
    out = out.resolve()
    path = out.with_name(f".unfinished-{digest_of(out.name)}.ascnet")
    path.parent.mkdir(parents=True, exist_ok=True)
    # All else that a command may change is applied to the clips' outputs afterwards.
    setting = [VERSION, list(map(repr, model)), predictor.outputs, predictor.hop, predictor.metered]
    try:
        with closing(Journal(path, digest_of(setting))) as journal:
            yield replace(predictor, keeper=journal)
    except BaseException:
        if path.exists() and path.stat().st_size:
            say("Stopped. The finished files are kept; run the same command again to go on.")
        else:
            path.unlink(missing_ok=True)
        raise
    path.unlink(missing_ok=True)


class Journal:
    """A line per finished job: a key for the model, the options and the files, then the results."""

    def __init__(self, path: Path, setting: str) -> None:
        self._path, self._setting, self._lock = path, setting, threading.Lock()
        self._file = path.open("a+b")
        self._places: dict[bytes, int] = {}
        place = self._file.seek(0)
        for line in self._file:
            self._places[line[:KEY_LENGTH]], place = place + KEY_LENGTH, place + len(line)
        if self._places:
            say("Going on from an earlier run, for the files that have not changed.")

    def kept(self, job: Job, work: Callable[[], list[Result]]) -> list[Result]:
        """The job's results from the journal, or else by `work`. A failure is always tried anew."""
        key = digest_of([self._setting, *map(_identity, job)]).encode()
        if key in self._places:
            with self._lock, suppress(ValueError):  # a kill may have cut the line short
                self._file.seek(self._places[key])
                return [_decoded(**one) for one in json.loads(self._file.readline())]
        results = work()
        encoded = [_encoded(one) for one in results if isinstance(one, Prediction)]
        if len(encoded) == len(job):
            with self._lock, writing(self._path):
                self._file.write(b"\n" + key + json.dumps(encoded).encode())
                self._file.flush()
        return results

    def close(self) -> None:
        # On a full disk, closing tries the failed write again.
        with writing(self._path):
            self._file.close()


def _identity(recording: Any) -> str:
    assert isinstance(recording, Recording)
    with suppress(OSError, ValueError):  # it is named when it is read
        return repr((Stamp.of(recording.path), recording.start_s, recording.end_s))
    return ""


def _encoded(prediction: Prediction) -> dict[str, Any]:
    clips = {
        name: [values.shape, base64.b64encode(values.astype("<f4").tobytes()).decode()]
        for name, values in prediction.clips.items()
    }
    return vars(prediction) | {"content": vars(prediction.content), "clips": clips}


def _decoded(content: dict[str, Any], clips: dict[str, Any], **others: Any) -> Prediction:
    arrays = {
        name: np.frombuffer(base64.b64decode(text), "<f4").reshape(shape)
        for name, (shape, text) in clips.items()
    }
    return Prediction(Content(**content), arrays, **others)
