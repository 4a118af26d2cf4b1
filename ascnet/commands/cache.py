"""`ascnet cache`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ascnet.pipelines.features.cache import entry_files, features_folder


def command(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the cached features.")] = False,
) -> None:
    files = entry_files()
    size = sum(path.stat().st_size for path in files)
    for path in map(Path, files) if clear else ():
        path.unlink(missing_ok=True)
        with suppress(OSError):  # it goes with its last entry
            path.parent.rmdir()
    print(f"{features_folder()}: {size / 1e6:,.1f} MB{' cleared' * clear}")
