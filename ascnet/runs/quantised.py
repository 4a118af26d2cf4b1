"""What 8 bits cost a run: each fold's model is quantised, and scored on that fold's tests."""

import math
from typing import Any

import numpy as np

from ascnet.inference.export import quantised
from ascnet.inference.model import from_keras
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.errors import InputError, UnreadableError
from ascnet.pipelines.support.progress import progress
from ascnet.runs.metrics import RunMetrics
from ascnet.scoring.evaluation import Evaluation

MOST_RECORDINGS = 2000  # of a larger test set, an even sample is scored


def quantised_score(scored: RunMetrics, survey: Survey) -> dict[str, Any]:
    """`survey` has the run's recordings in the order of its rows."""
    data, final = scored.run.data, scored.final
    step, parts = math.ceil(len(final.rows) / MOST_RECORDINGS), []
    tested = [row for fold in data.folds.values() for row in fold.test][::step]
    with progress("Scoring in 8 bits", len(tested)) as advance:
        first = 0
        for number, fold in data.folds.items():
            rows, first = fold.test[-first % step :: step], first + len(fold.test)
            recordings, found = [survey.corpus.recordings[row] for row in rows], []
            predictor = quantised(from_keras(scored.graph(number))).predictor()
            for recording, result in zip(recordings, predictor.each(recordings, advance)):
                if isinstance(result, UnreadableError):
                    raise InputError(recording.complaint(str(result)))
                found.append(result.probabilities)
            parts.append(
                (
                    [data.rows[row] for row in rows],
                    fold.labels,
                    np.reshape(found, (-1, len(fold.labels))),
                )
            )
    small = Evaluation.pooled(parts)
    exact = Evaluation.pooled([(small.rows, final.labels, final.probabilities[::step])])
    names = (np.array(one.labels)[one.probabilities.argmax(1)] for one in (small, exact))
    return {
        "accuracy": small.headline()["accuracy"],
        "float32_accuracy": exact.headline()["accuracy"],
        "changed": int(np.not_equal(*names).sum()),
        "recordings": len(tested),
    }
