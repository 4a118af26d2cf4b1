"""`ascnet export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ascnet.commands import options
from ascnet.quiet import start_tensorflow


def command(
    model: options.ModelPath,
    out: Annotated[Path, typer.Option(metavar="PATH", help="A folder, or a .tflite file.")],
    form: Annotated[
        Literal["savedmodel", "litert"] | None,
        typer.Option("--format", help="By default savedmodel, or litert for a .tflite file."),
    ] = None,
    quantise: Annotated[
        bool, typer.Option("--quantise", "--quantize", help="LiteRT with 8-bit weights.")
    ] = False,
    plugin: options.Plugins = None,
) -> None:
    start_tensorflow()
    from ascnet.inference.export import export

    form = form or ("litert" if out.suffix == ".tflite" else "savedmodel")
    exported = export(model, out, form, quantise)
    print(
        f"Wrote {out}: {exported.size / 1e6:.1f} MB, {exported.latency_s * 1000:.1f} ms a clip, "
        f"largest difference from the source {exported.largest_difference:.1e}."
    )
