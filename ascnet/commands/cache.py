"""`ascnet cache`."""

from typing import Annotated

import typer

from ascnet.pipelines.features.cache import entry_folders, features_folder
from ascnet.pipelines.support.storage import remove, size_in_bytes


def command(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the cached features.")] = False,
) -> None:
    size = sum(map(size_in_bytes, entry_folders()))
    for folder in entry_folders() if clear else ():
        remove(folder)
    print(f"{features_folder()}: {size / 1e6:,.1f} MB{' cleared' * clear}")
