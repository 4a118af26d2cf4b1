"""`ascnet listen`: a line for each window of the audio on standard input, as soon as it ends."""

import json
import os
import sys
from typing import Any

import numpy as np
import typer

from ascnet.commands import options
from ascnet.commands.answering import AlwaysAnswer, Hop, MinConfidence
from ascnet.inference.decisions import Decider
from ascnet.inference.model import load
from ascnet.inference.predictor import Prediction, Predictor
from ascnet.pipelines.audio.levels import LEVEL
from ascnet.pipelines.audio.streams import open_stream
from ascnet.pipelines.support.errors import InputError, UnreadableError
from ascnet.pipelines.support.progress import say, warn

EXAMPLE = "arecord -q -f S16_LE -r 48000 | ascnet listen MODEL"


def command(
    model: options.ModelPath,
    hop: Hop = None,
    always_answer: AlwaysAnswer = False,
    min_confidence: MinConfidence = 0,
    plugin: options.Plugins = None,
) -> None:
    if not sys.stdin or sys.stdin.isatty():
        raise InputError(f"Pipe a WAV stream in, as in: {EXAMPLE}")
    opened = load(model)
    if opened.card.bands:
        raise InputError("This model takes precomputed feature maps, not audio.")
    predictor = opened.predictor().hopping(hop)
    predictor.run([np.zeros(opened.card.clip.shape, np.float32)])  # the first run is slow
    say("Listening.")
    try:
        _listen(predictor, Decider(opened.card, min_confidence, always_answer))
    except UnreadableError as error:
        raise InputError(f"Standard input cannot be used: {error}.") from error
    except BrokenPipeError:  # the reader has had enough; Python must not flush to it at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        raise typer.Exit(options.INTERRUPTED) from None


def _listen(predictor: Predictor, decider: Decider) -> None:
    said: set[str] = set()
    clip_s, stream = predictor.card.clip.seconds, open_stream(sys.stdin.buffer)  # type: ignore
    for number, result in enumerate(predictor.live(stream)):
        if isinstance(result, UnreadableError):
            raise result
        distrust = (f"Do not trust these labels: {warning}." for warning in result.warnings)
        for message in sorted({*result.content.notes, *distrust} - said):
            said.add(message)
            warn(message)
        end = min(clip_s + number * predictor.hop_s, result.content.seconds)
        line = {"start": round(max(0, end - clip_s), 6), "end": round(end, 6)}
        print(json.dumps(line | _described(result, decider), ensure_ascii=False), flush=True)


def _described(window: Prediction, decider: Decider) -> dict[str, Any]:
    return decider.answer(window)._asdict() | {
        LEVEL: round(window.clips[LEVEL].item(), 2),
        "probabilities": dict(zip(decider.card.labels, window.probabilities.tolist())),
    }
