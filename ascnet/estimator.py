"""`ascnet.SceneClassifier`: scikit-learn's interface to `ascnet.fit`."""

import csv
import os
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import soundfile
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from ascnet.commands.train import fit
from ascnet.inference.model import Audio, Model, as_recording, load, predict_all
from ascnet.pipelines.audio.decoding import Source
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import silenced
from ascnet.pipelines.support.storage import open_text
from ascnet.runs.run import MODEL


class SceneClassifier(ClassifierMixin, BaseEstimator):
    """Learns from every recording that it is given. Score it with scikit-learn's splitters.

    `X` is a list of paths, or of waveforms of shape (samples,) or (samples, channels) and any
    lengths. Features are cached by their audio, so cross-validation computes them once.

    Args:
        sample_rate: Of the waveforms. Paths need none.
        system: A preset or a system, as for `--system`.
        settings: As for `--set`, such as `{"head.penalty": 1.0}`.
    """

    def __init__(
        self,
        sample_rate: int | None = None,
        system: str = "auto",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.sample_rate, self.system, self.settings = sample_rate, system, settings

    def fit(self, X: Sequence[Audio], y: Sequence, groups: Sequence | None = None) -> Self:
        """`groups` keeps each place whole when settings are chosen on held-out recordings."""
        check_consistent_length(X, y, groups)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        with tempfile.TemporaryDirectory() as scratch, silenced():
            folder = Path(scratch)
            files = [self._file(audio, folder / f"{n}.wav") for n, audio in enumerate(X)]
            # Numbers of equal width sort as `classes_` does, and survive any table.
            labels = [f"{number:05}" for number in numbers]
            places = (
                [""] * len(files) if groups is None else np.unique(groups, return_inverse=True)[1]
            )
            with open_text(folder / "recordings.csv") as table:
                csv.writer(table).writerow(["filename", "label", "group", "split"])
                csv.writer(table).writerows([*row, "train"] for row in zip(files, labels, places))
            options: dict[str, Any] = {
                "system": self.system,
                "settings": self.settings,
                "refit": True,
            }
            run = fit(folder / "recordings.csv", out=folder / "run", **options)
            if run.data.skipped:
                raise InputError(f"A recording cannot be used: {run.data.skipped[0]}.")
            self.model_file_ = (run.folder / MODEL).read_bytes()
        self.__dict__.pop("model_", None)
        return self

    @cached_property
    def model_(self) -> Model:
        """The fitted `ascnet.Model`. Its labels are the positions in `classes_`."""
        check_is_fitted(self, "model_file_")
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, MODEL).write_bytes(self.model_file_)
            return load(scratch)

    def predict_proba(self, X: Sequence[Audio]) -> np.ndarray:
        """(recordings, classes), in the order of `classes_`."""
        predictions = predict_all(self.model_.predictor(), X, self.sample_rate)
        return np.stack([prediction.probabilities for prediction in predictions])

    def predict(self, X: Sequence[Audio]) -> np.ndarray:
        """The likeliest class of each recording."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "model_"}

    def _file(self, audio: Audio, path: Path) -> str:
        recording = as_recording(audio, self.sample_rate)
        if not isinstance(recording, Source):
            return os.path.abspath(recording.path)
        soundfile.write(
            path, np.concatenate(list(recording.blocks())), int(recording.rate_hz), "FLOAT"
        )
        return str(path)
