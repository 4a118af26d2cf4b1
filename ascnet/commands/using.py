"""predict, evaluate and export."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ascnet.commands.options import Data, Inputs, ModelPath, Plugins, exit_if_skipped

Form = Literal["csv", "json", "dcase2019", "dcase2020", "kaggle", "audacity"]


def predict(
    model: ModelPath,
    inputs: Inputs,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default standard output.")
    ] = None,
    form: Annotated[
        Form | None, typer.Option("--format", help="By default csv, or json for a .json file.")
    ] = None,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Give scene segments over time.")
    ] = False,
    min_confidence: Annotated[
        float, typer.Option(min=0, max=1, help="Label what is less sure as unknown.")
    ] = 0,
    smoothing: Annotated[
        float, typer.Option(min=0, help="A timeline's reluctance to change scene.")
    ] = 2,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the timeline.")
    ] = None,
    plugin: Plugins = None,
) -> None:
    """Label recordings."""
    from ascnet.tasks import predicting

    form = form or ("json" if out and out.suffix.lower() == ".json" else "csv")
    timeline = timeline or form == "audacity" or bool(plot)
    output = predicting.Output(out, form, timeline, min_confidence, smoothing, plot)
    exit_if_skipped(predicting.predict(model, inputs, output))


def evaluate(
    model: ModelPath,
    data: Data,
    fold: Annotated[int | None, typer.Option(help="Only this fold's test recordings.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write metrics and a report here.")
    ] = None,
    plugin: Plugins = None,
) -> None:
    """Score a model on labelled recordings that it did not train on."""
    from ascnet.commands.summaries import print_evaluation
    from ascnet.tasks import evaluating

    metrics = evaluating.evaluate(model, data, fold, out)
    print_evaluation(metrics, out)
    exit_if_skipped(metrics["skipped"])


def export(
    model: ModelPath,
    out: Annotated[Path, typer.Option(metavar="PATH", help="A folder, or a .tflite file.")],
    form: Annotated[
        Literal["savedmodel", "litert"] | None,
        typer.Option("--format", help="By default savedmodel, or litert for a .tflite file."),
    ] = None,
    quantise: Annotated[
        bool, typer.Option("--quantise", "--quantize", help="LiteRT with 8-bit weights.")
    ] = False,
    plugin: Plugins = None,
) -> None:
    """Write a model that takes a waveform and runs without ascnet."""
    from ascnet.quiet import start_tensorflow

    start_tensorflow()
    from ascnet.tasks import exporting

    form = form or ("litert" if out.suffix == ".tflite" else "savedmodel")
    exported = exporting.export(model, out, form, quantise)
    print(
        f"Wrote {out}: {exported.size / 1e6:.1f} MB, {exported.latency_s * 1000:.1f} ms a clip, "
        f"largest difference from the source {exported.largest_difference:.1e}."
    )
