"""The `ascnet` command. Only the module of the command that runs is imported."""

import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from ascnet.pipelines.support.native_output import OWN_PROCESS
from ascnet.quiet import prefer_onednn
from ascnet.version import VERSION

# Each is the function `command` in the module of its name in `ascnet.commands`.
COMMANDS = {
    "train": "Train, score and save a model. The same command resumes a run.",
    "predict": "Label recordings.",
    "listen": "Label audio from standard input as it arrives.",
    "review": "Write a page for labelling recordings by ear.",
    "embed": "Write an embedding for each clip of some recordings.",
    "evaluate": "Score a model on labelled recordings that it did not train on.",
    "fuse": "Combine the members of finished runs into one model, without training.",
    "distil": "Teach one small network from a run. Also spelled distill.",
    "tune": "Search for better settings on validation clips; write DIR/best.toml.",
    "export": "Write a model that takes a waveform and runs without ascnet.",
    "features": "Write feature maps of shape (frames, bands, channels).",
    "check": "List what is wrong with a corpus, before hours are spent on it.",
    "cache": "Show where the feature cache is and how large, or clear it.",
    "systems": "List the presets, and the parts that systems are made of.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit status: 0 done; 1 done, but some inputs were skipped; 2 nothing done."""
    from ascnet.pipelines.support.errors import InputError

    atexit.register(gc.freeze)  # or Python spends a second collecting what it is about to drop
    OWN_PROCESS.set()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name need not be valid text
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    words[:1] = ["distil" if word == "distill" else word for word in words[:1]]
    if words[:1] in (["train"], ["tune"], ["distil"]):
        prefer_onednn()
    try:
        _application(words[:1])(words, prog_name="ascnet")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except ModuleNotFoundError as error:  # as in the small install for `listen`
        _fail(f"This needs {error.name}, which is not installed. Run `pip install .` in full.")
    except MemoryError:
        _fail("Out of memory. In training, lower training.batch_size or clips.length_s.")


def _application(wanted: list[str]) -> typer.Typer:
    app = typer.Typer(
        help="Acoustic scene classification: from labelled recordings to a score and a model.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, summary in COMMANDS.items():
        module = importlib.import_module(f"ascnet.commands.{name}") if name in wanted else None
        app.command(name, help=summary)(module.command if module else lambda: None)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"ascnet {VERSION}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Options before the command."""


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
