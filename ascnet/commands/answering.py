"""The options that `predict` and `listen` share."""

from typing import Annotated

import typer

AlwaysAnswer = Annotated[
    bool, typer.Option("--always-answer", help="Name a class even for silence and unknown sounds.")
]
Hop = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Start a window this often. By default, a clip's length."),
]
MinConfidence = Annotated[
    float, typer.Option(min=0, max=1, help="Label what is less sure as unknown.")
]
