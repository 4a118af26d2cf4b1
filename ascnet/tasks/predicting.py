"""`ascnet predict`: labels or timelines for files, folders and corpora."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from ascnet.inference import formats
from ascnet.inference.card import Card
from ascnet.inference.labelling import Labelling, Scored
from ascnet.inference.model import load
from ascnet.inference.timeline import segments
from ascnet.pipelines.audio.decoding import SUFFIXES
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.support.errors import InputError

UNKNOWN = "unknown"
MOST_PLOTTED = 40


@dataclass(frozen=True)
class Output:
    path: Path | None
    form: str
    timeline: bool
    min_confidence: float
    smoothing: float
    plot: Path | None


def predict(model_path: Path, inputs: Sequence[str], output: Output) -> list[str]:
    """Returns what was skipped."""
    recordings = open_inputs(inputs, relative=output.form in formats.CHALLENGE_FORMATS)
    _check(output, model_path, inputs, len(recordings))
    model = load(model_path)
    labelling = Labelling(model, recordings)
    predictions: Iterable[formats.Prediction] = (
        _prediction(s, model.card, output) for s in labelling
    )
    if output.plot:
        predictions = list(predictions)
    with formats.text_file(output.path) if output.path else nullcontext(sys.stdout) as out:
        if output.timeline:
            formats.write_timelines(predictions, output.form, out)
        else:
            spans = any(r.start_s or r.end_s is not None for r in recordings)
            formats.write_predictions(predictions, model.labels, output.form, spans, out)
    if output.plot:
        from ascnet.report.plots import save, timelines

        save(timelines({one.recording.title: one.segments for one in predictions}), output.plot)
    return labelling.skipped


def _check(output: Output, model: Path, inputs: Sequence[str], count: int) -> None:
    if output.timeline and output.form in formats.CHALLENGE_FORMATS:
        raise InputError(f"The {output.form} format has no times. Use csv, json or audacity.")
    if output.form == "audacity" and count > 1:
        raise InputError("An Audacity label track is for one recording. Use csv for several.")
    if output.plot and count > MOST_PLOTTED:
        raise InputError(f"--plot draws up to {MOST_PLOTTED} recordings, not {count}.")
    if output.plot and output.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError("--plot takes a .png, .svg or .pdf file.")
    if (path := output.path) and path.exists():
        is_input = path.resolve() in {Path(given).resolve() for given in [str(model), *inputs]}
        if is_input or not path.is_file() or path.suffix.lower() in (*SUFFIXES, ".keras"):
            raise InputError(f"--out {path} is an input, a recording or a folder. Name a new file.")


def _prediction(scored: Scored, card: Card, output: Output) -> formats.Prediction:
    def sure(label: str, confidence: float) -> str:
        return label if confidence >= output.min_confidence else UNKNOWN

    start_s, probabilities = scored.recording.start_s, scored.probabilities
    end_s, found = start_s + scored.content.seconds, []
    if output.timeline:
        found = segments(
            scored.clip_scores, card.labels, card.clip.seconds, (start_s, end_s), output.smoothing
        )
        found = [
            replace(segment, label=sure(segment.label, segment.confidence)) for segment in found
        ]
    label = sure(card.labels[probabilities.argmax()], probabilities.max())
    return formats.Prediction(scored.recording, label, probabilities, end_s, found)
