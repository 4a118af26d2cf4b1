"""`ascnet train` and `ascnet.fit`: from a corpus to a finished run."""

import json
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ascnet.commands import options
from ascnet.config.experiment import Experiment, read_corpus
from ascnet.config.layering import flattened, nested, parse_assignments, read_toml
from ascnet.config.request import Request
from ascnet.config.settings import FusionMethod
from ascnet.pipelines.support.progress import say, warn
from ascnet.quiet import is_in_cluster, start_tensorflow
from ascnet.report.summary import describe_corpus, print_run
from ascnet.runs.folders import STAGING, Record, claimed
from ascnet.runs.recordings import located
from ascnet.runs.records import find_or_plan
from ascnet.runs.run import METRICS, RUN_LAYOUT, SETTINGS, TENSORBOARD, Run
from ascnet.runs.teacher import Teacher

Data = str | os.PathLike | Sequence[str | os.PathLike]


def command(
    data: options.DataOrDemo = None,
    system: options.Systems = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="By default a folder in runs/.")
    ] = None,
    fold: Annotated[str | None, typer.Option(metavar="N|all", help="The fold to test on.")] = None,
    seed: Annotated[int | None, typer.Option(help="The first seed.")] = None,
    seeds: Annotated[int | None, typer.Option(help="Networks to average per member.")] = None,
    epochs: options.Epochs = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="After scoring, train on all clips.")
    ] = False,
    fusion: Annotated[FusionMethod | None, typer.Option(help="How members are combined.")] = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also write TensorBoard logs.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Print each member's settings.")
    ] = False,
    plugin: options.Plugins = None,
) -> None:
    with options.resumable():
        run = fit(
            data or "demo",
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
            verbose=verbose,
        )
    print_result(run)


def print_result(run: Run) -> None:
    if _is_chief():
        print_run(run)
    options.exit_if_skipped(run.data.skipped)


def _is_chief() -> bool:
    if not is_in_cluster():
        return True
    from ascnet.training.cluster import current_cluster

    return current_cluster().is_chief


def fit(
    data: Data = "demo",
    *,
    system: str | Sequence[str] = (),
    out: str | os.PathLike | None = None,
    fold: int | str | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    epochs: int | None = None,
    refit: bool | None = None,
    fusion: str | None = None,
    config: str | os.PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    tensorboard: bool = False,
    verbose: bool = False,
) -> Run:
    """Train, fuse, score and save, as `ascnet train` does, going on with unfinished work in `out`.

    The arguments are the command's options. `data` may be a list, and `settings` is `--set`, as in
    `{"training.learning_rate": 1e-4}`. Input that cannot be used raises `ascnet.InputError`.
    """
    flags = {"fold": fold, "seed": seed, "seeds": seeds, "refit": refit, "fusion.method": fusion}
    given = {key: value for key, value in flags.items() if value is not None}
    layers = [read_toml(Path(config)) if config else {}, nested(settings or {}), nested(given)]
    request = Request([system] if isinstance(system, str) else system, layers, epochs)
    survey = read_corpus(_sources(data), request.run_settings())
    folder = Path(out).expanduser() if out else None
    experiment, record, folder = find_or_plan(survey, request, folder, RUN_LAYOUT, overwrite)
    record = record | {"sources": located(_sources(data))}
    return train(experiment, record, folder, overwrite, tensorboard, verbose)


def train(
    experiment: Experiment,
    record: Record,
    folder: Path,
    overwrite: bool = False,
    tensorboard: bool = False,
    verbose: bool = False,
    teacher: Teacher | None = None,
) -> Run:
    """Carry an experiment out in a run folder: features, then members, then results."""
    if not overwrite and _is_finished_here(record, folder):
        say(f"{folder} is already finished.")
        return Run(folder)
    start_tensorflow()
    from ascnet.networks.building import seeded
    from ascnet.report.results import write_results
    from ascnet.training.cluster import current_cluster
    from ascnet.training.curves import logging_curves
    from ascnet.training.members import extract_features, train_members

    cluster = current_cluster()
    folder = cluster.join(record, folder)
    with seeded(experiment.settings.seed), claimed(folder, RUN_LAYOUT, record, overwrite) as work:
        cluster.mirror(work)
        run = Run(work)
        if cluster.agree(run.is_finished):
            say(f"{folder} is already finished.")
        else:
            _describe(experiment, folder, verbose)
            experiment, dataset = extract_features(experiment)
            with logging_curves(work / TENSORBOARD if tensorboard else None):
                train_members(experiment, dataset, run, teacher)
            write_results(run, experiment.survey)
    return Run(folder)


def _is_finished_here(record: Record, folder: Path) -> bool:
    """Found without waiting for TensorFlow. Several machines need it, to ask their chief."""
    if is_in_cluster() or (folder / STAGING).exists() or not (folder / METRICS).is_file():
        return False
    with claimed(folder, RUN_LAYOUT, record):  # which refuses other work
        return Run(folder).is_finished


def _sources(data: Data) -> list[str | Path]:
    given = [data] if isinstance(data, str | os.PathLike) else data
    return [one if isinstance(one, str) else Path(one) for one in given]


def _describe(experiment: Experiment, folder: Path, verbose: bool) -> None:
    survey, clip = experiment.survey, experiment.clip
    say(describe_corpus(survey))
    for recording, content in zip(survey.corpus.recordings, survey.contents):
        for note in content.notes:
            warn(recording.complaint(note))
    audio = f"{clip.rate_hz:g} Hz, {'stereo' if clip.channels > 1 else 'mono'}"
    say(f"Clips of {clip.seconds:g} s, {f'{clip.bands} bands' if clip.bands else audio}. Members:")
    for name, member in experiment.settings.members.items():
        say(f"  {name}" + f": {member.system}" * (name != member.system))
        chosen = flattened(member.model_dump(exclude={"system"}, exclude_defaults=True))
        if verbose and (line := " ".join(f"{key}={json.dumps(value)}" for key, value in chosen)):
            say(textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 4))
    say(f"Every setting is in {folder / SETTINGS}; to change them, edit a copy for --config.")
