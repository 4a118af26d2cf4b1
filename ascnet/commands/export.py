"""`ascnet export`."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from ascnet.commands import options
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
        bool, typer.Option("--quantise", "--quantize", help="A .tflite file with 8-bit weights.")
    ] = False,
    check_on: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT", help="Recordings on which to compare it with the source."),
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    form = form or _format_of(out)
    recordings = open_inputs(check_on) if check_on else []
    start_tensorflow()
    from ascnet.inference.export import export

    exported = export(model, out, form, quantise, recordings)
    print(
        f"Wrote {out}: {exported.size / 1e6:.1f} MB, {exported.latency_s * 1000:.1f} ms a clip, "
        f"largest difference from the source {exported.largest_difference:.1e}."
    )
    if changed := exported.changed:
        print(f"The likeliest class changed for {sum(changed)} of {len(changed)} recordings.")
    elif quantise:
        print("That was on made-up clips. --check-on measures what 8 bits change in real ones.")
    options.exit_if_skipped(exported.skipped)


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
