"""The `ascnet` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from ascnet.commands import inspecting, learning, using
from ascnet.version import VERSION

app = typer.Typer(
    help="Acoustic scene classification: from labelled recordings to a score and a model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    learning.train,
    using.predict,
    using.evaluate,
    learning.fuse,
    learning.tune,
    using.export,
    inspecting.features,
    inspecting.check,
    inspecting.cache,
    inspecting.systems,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"ascnet {VERSION}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Options before the command."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit status: 0 done; 1 done, but some inputs were skipped; 2 nothing done."""
    from ascnet.pipelines.support.errors import InputError

    atexit.register(gc.freeze)  # or Python spends a second collecting what it is about to drop
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name need not be valid text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="ascnet")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        _fail("Out of memory. In training, lower training.batch_size or clips.length_s.")


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
