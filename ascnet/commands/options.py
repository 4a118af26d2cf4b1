"""Options and exit statuses that several commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

INTERRUPTED = 130


def _load_plugins(sources: list[str] | None) -> None:
    if sources:
        from ascnet.config.registry import load_plugin
        from ascnet.quiet import start_tensorflow

        start_tensorflow()
        for source in sources:
            load_plugin(source)


_DATA = typer.Option(
    "--data",
    metavar="DATA",
    help="A folder per class, a manifest, a DCASE corpus, or demo, esc10, esc50 or tau2019. "
    "Repeat it to join several.",
)
Data = Annotated[list[str], _DATA]
DataOrDemo = Annotated[list[str] | None, _DATA]
MovedData = Annotated[
    list[str] | None,
    typer.Option(
        "--data", metavar="DATA", help="Where the run's recordings are, if they have moved."
    ),
]
ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A run folder, its model.keras, or an export.")
]
Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders, manifests or corpus names.")
]
Systems = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A preset or a system (see `ascnet systems`). Repeatable."),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="A settings file.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, over the file's. Repeatable."),
]
Epochs = Annotated[
    int | None, typer.Option(min=1, help="Cap every network's epochs, the GANs' too.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the work already in --out.")]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        callback=_load_plugins,
        help="A file or module that registers your own parts. Repeatable.",
    ),
]


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(
            "\nStopped. Run the same command again (without --overwrite) to go on.", err=True
        )
        raise typer.Exit(INTERRUPTED) from None


def exit_if_skipped(skipped: Sequence[str]) -> None:
    if skipped:
        typer.echo(f"Done, but {len(skipped)} of the inputs had to be skipped.", err=True)
        raise typer.Exit(1)
