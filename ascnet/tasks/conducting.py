"""Carrying an experiment out: features, then each member on each fold, then the results."""

import atexit
import json
import shutil
import tempfile
import textwrap
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ascnet.config.experiment import Experiment
from ascnet.config.layering import flattened, to_toml
from ascnet.pipelines.features.extraction import extract
from ascnet.pipelines.features.layers import fingerprinted
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import say, warn
from ascnet.pipelines.support.storage import is_intact, write_json, write_text
from ascnet.runs.bookkeeping import data_record
from ascnet.runs.folders import claimed
from ascnet.runs.members import MemberTraining
from ascnet.runs.run import DATA, RUN_LAYOUT, SETTINGS, TENSORBOARD, Run
from ascnet.tasks.finishing import finish
from ascnet.training.cluster import Cluster, current_cluster
from ascnet.training.curves import logging_curves
from ascnet.training.workshop import Workshop


def conduct(experiment: Experiment, folder: Path, *, overwrite: bool, tensorboard: bool) -> Run:
    cluster = current_cluster()
    if cluster.agree(experiment.identity) != experiment.identity:
        raise InputError("This machine's data or settings differ from the chief's.")
    if not cluster.is_chief:  # it keeps step in a private copy
        folder = Path(tempfile.mkdtemp(prefix="ascnet-worker-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with claimed(folder, RUN_LAYOUT, experiment.identity, overwrite):
        cluster.mirror(folder)
        run = Run(folder)
        if cluster.agree(run.is_finished):
            say(f"{folder} is already finished.")
        else:
            _describe(experiment, folder, cluster)
            with logging_curves(folder / TENSORBOARD) if tensorboard else nullcontext():
                train_members(experiment, run, cluster)
            finish(run)
    return run


def train_members(
    experiment: Experiment, run: Run, cluster: Cluster, held_out_only: bool = False
) -> None:
    write_text(run.folder / SETTINGS, to_toml(experiment.settings))
    clip = experiment.clip
    plans = {
        name: replace(p, spec=fingerprinted(p.spec, clip)) for name, p in experiment.plans.items()
    }
    corpus, entries = extract(experiment.corpus, [plan.spec for plan in plans.values()], clip)
    workshop = Workshop(corpus, clip, entries, cluster)
    splits = experiment.splits(corpus, workshop.ties)
    record = data_record(workshop, plans, splits)
    if is_intact(run.folder / DATA) and run.data.front_ends != record.front_ends:
        raise InputError(f"A feature has changed since {run.folder} began. Add --overwrite.")
    write_json(run.folder / DATA, record.model_dump(mode="json"))
    for note in record.notes:
        warn(note)
    for plan in plans.values():  # a download or a plugin fails now, not hours from now
        if plan.classifier.is_external:
            workshop.learner(plan, len(next(iter(record.folds.values())).labels))
    for name, plan in plans.items():
        training = MemberTraining(workshop, run, name, plan)
        for fold, split in splits.items():
            training.train_fold(fold, split, held_out_only)
        if run.settings.refit and not held_out_only:
            training.refit(*next(iter(splits.items())))
        workshop.forget_learners()


def _describe(experiment: Experiment, folder: Path, cluster: Cluster) -> None:
    corpus, clip, settings = experiment.corpus, experiment.clip, experiment.settings
    kind = (
        f"{clip.bands} bands"
        if clip.bands
        else f"{clip.rate_hz:g} Hz, {('mono', 'stereo')[clip.channels - 1]}"
    )
    say(
        f"{corpus.name}{' (synthetic)' * corpus.synthetic}: {len(corpus.recordings)} recordings, "
        f"{len(set(corpus.column('label')))} classes; clips of {clip.seconds:g} s, {kind}."
    )
    for name, member in settings.members.items():
        chosen = flattened(member.model_dump(exclude={"system"}, exclude_defaults=True))
        say(f"  {name}" + f": {member.system}" * (name != member.system))
        if line := " ".join(f"{key}={json.dumps(value)}" for key, value in chosen):
            say(textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 4))
    if cluster.replicas > 1:
        say(f"Training on {cluster.replicas} devices.")
    if cluster.is_chief:
        say(f"Every setting is in {folder / SETTINGS}; to change them, edit a copy for --config.")
