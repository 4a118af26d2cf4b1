"""`ascnet export`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from ascnet.commands import options
from ascnet.inference.model import find_model
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.support.errors import InputError
from ascnet.quiet import start_tensorflow

Form = Literal["savedmodel", "litert", "mediapipe"]


def command(
    model: options.ModelPath,
    out: Annotated[Path, typer.Option(metavar="PATH", help="A folder, or a .tflite file.")],
    form: Annotated[
        Form | None,
        typer.Option("--format", help="By default savedmodel, or litert for a .tflite file."),
    ] = None,
    quantise: Annotated[
        bool, typer.Option("--quantise", "--quantize", help="A .tflite file in 8 bits.")
    ] = False,
    check_on: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT", help="Recordings on which to compare it with the source."),
    ] = None,
    data: options.MovedData = None,
    plugin: options.Plugins = None,
) -> None:
    form = form or _format_of(out)
    find_model(model)
    recordings = open_inputs(check_on) if check_on else []
    start_tensorflow()
    from ascnet.inference.export import export

    exported = export(model, out, form, quantise, recordings)
    print(
        f"Wrote {out}: {exported.size / 1e6:.2f} MB, {exported.latency_s * 1000:.1f} ms a clip, "
        f"largest difference from the source {exported.largest_difference:.1e}."
    )
    if changed := exported.changed:
        print(f"The likeliest class changed for {sum(changed)} of {len(changed)} recordings.")
    if quantise:
        print(_cost_of_quantising(model, data or ()))
    options.exit_if_skipped(exported.skipped)


def _cost_of_quantising(model: Path, sources: Sequence[str]) -> str:
    """On the run's test recordings. A student's run has measured that already."""
    from ascnet.report.summary import describe_quantised
    from ascnet.runs.metrics import RunMetrics
    from ascnet.runs.quantised import quantised_score
    from ascnet.runs.recordings import find_recordings
    from ascnet.runs.run import MODEL, Run

    try:
        run = Run((model.parent if model.name == MODEL else model).expanduser())
        if not run.data.is_tested:
            raise InputError(f"{run.folder} has no test recordings.")
        stored = run.metrics.get("quantised")
        return describe_quantised(
            stored or quantised_score(RunMetrics(run), find_recordings(run, sources))
        )
    except InputError as error:
        return f"The loss of accuracy was not measured. {error}"


def _format_of(out: Path) -> Form:
    """A name with a file's suffix asks for that kind of file. A version, such as `.v2`, is none."""
    suffix = out.suffix.lower()
    if suffix == ".tflite":
        return "litert"
    if re.fullmatch(r"\.(?!v\d|saved_?model)[a-z]\w*", suffix) and not out.is_dir():
        raise InputError(
            f"ascnet does not export {suffix} files. Name a .tflite file for LiteRT, or a folder "
            "for a SavedModel (add --format savedmodel to keep this name)."
        )
    return "savedmodel"
