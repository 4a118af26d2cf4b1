"""train, fuse and tune."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from ascnet.commands.options import (
    Assignments,
    Config,
    Data,
    Epochs,
    Overwrite,
    Plugins,
    Systems,
    exit_if_skipped,
)

Method = Literal["average", "weighted", "focal", "best"]
INTERRUPTED = 130


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(
            "\nStopped. Run the same command again (without --overwrite) to go on.", err=True
        )
        raise typer.Exit(INTERRUPTED) from None


def train(
    data: Data = "demo",
    system: Systems = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="By default a folder in runs/.")
    ] = None,
    fold: Annotated[str | None, typer.Option(metavar="N|all", help="The fold to test on.")] = None,
    seed: Annotated[int | None, typer.Option(help="The first seed.")] = None,
    seeds: Annotated[int | None, typer.Option(help="Networks to average per member.")] = None,
    epochs: Epochs = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="After scoring, train on all clips.")
    ] = False,
    fusion: Annotated[Method | None, typer.Option(help="How members are combined.")] = None,
    config: Config = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also write TensorBoard logs.")
    ] = False,
    plugin: Plugins = None,
) -> None:
    """Train, score and save a model. The same command resumes an unfinished run."""
    with _resumable():
        from ascnet.commands.summaries import print_run
        from ascnet.config.layering import parse_assignments
        from ascnet.tasks.fitting import fit

        run = fit(
            data,
            system=system or (),
            out=out,
            fold=fold,
            seed=seed,
            seeds=seeds,
            epochs=epochs,
            refit=refit or None,
            fusion=fusion,
            config=config,
            settings=parse_assignments(assignments or ()),
            overwrite=overwrite,
            tensorboard=tensorboard,
        )
    from ascnet.training.cluster import current_cluster

    if current_cluster().is_chief:
        print_run(run)
    exit_if_skipped(run.data.skipped)


def fuse(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Finished runs on one split.")
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new run folder.")],
    fusion: Annotated[Method, typer.Option(help="How members are combined.")] = "average",
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Combine the members of finished runs into one model, without training."""
    from ascnet.commands.summaries import print_run
    from ascnet.config.layering import parse_assignments
    from ascnet.tasks import fusing

    given = parse_assignments(assignments or ())
    settings = {key.removeprefix("fusion."): value for key, value in given.items()}
    print_run(fusing.fuse(runs, {"method": fusion} | settings, out, overwrite))


def tune(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The job's folder.")],
    data: Data = "demo",
    system: Systems = None,
    config: Config = None,
    trials: Annotated[int | None, typer.Option(min=1, help="How many settings to try.")] = None,
    search: Annotated[
        Literal["random", "bayesian", "hyperband"] | None, typer.Option(help="By default random.")
    ] = None,
    epochs: Epochs = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Search for better settings on validation clips, and write DIR/best.toml."""
    with _resumable():
        from ascnet.commands.summaries import print_ranking
        from ascnet.config.layering import nested, parse_assignments, read_toml
        from ascnet.tasks import jobs

        flags = {"tune.trials": trials, "tune.search": search}
        given = parse_assignments(assignments or ()) | {k: v for k, v in flags.items() if v}
        layers = [read_toml(config) if config else {}, nested(given)]
        ranking = jobs.tune(data, system or (), layers, epochs, out, overwrite)
    if ranking:
        print_ranking(ranking, data, out)
