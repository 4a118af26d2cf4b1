"""A run's two long stages: extracting features, and fitting each member on each fold."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace

from ascnet.config.experiment import Experiment
from ascnet.config.layering import to_toml
from ascnet.pipelines.features.audioset_blocks import degraded
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.extraction import extract
from ascnet.pipelines.features.layers import fingerprinted
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import warn
from ascnet.pipelines.support.storage import is_intact, write_json, write_text
from ascnet.runs.data import DataRecord
from ascnet.runs.memory import FINGERPRINTS, Memory
from ascnet.runs.run import DATA, SETTINGS, Run
from ascnet.runs.teacher import Teacher
from ascnet.training.dataset import Dataset
from ascnet.training.familiarity import fit_familiarity
from ascnet.training.solved import SolvedMember, degraded_recordings
from ascnet.training.taught import TaughtMember
from ascnet.training.trained import TrainedMember
from ascnet.training.trainer import Trainer


def extract_features(experiment: Experiment) -> tuple[Experiment, Dataset]:
    """Fill the cache. The experiment comes back without the recordings that gave no features."""
    clip = experiment.clip
    plans = {n: replace(p, spec=fingerprinted(p.spec, clip)) for n, p in experiment.plans.items()}
    wanted: dict[MapSpec, Sequence[int]] = {}
    for plan in plans.values():
        wanted[plan.spec] = range(len(experiment.survey.contents))
        if plan.classifier.solved and plan.is_hardened:
            wanted[degraded(plan.spec)] = degraded_recordings(experiment.survey, clip.seconds)
    found, failures = extract(experiment.survey, wanted, clip)
    experiment = replace(experiment, plans=plans).without(failures)
    entries = {plan.spec: list(found[plan.spec].values()) for plan in plans.values()}
    numbers = {old: new for new, old in enumerate(found[next(iter(entries))])}
    copies = {s: {numbers[i]: e for i, e in found[s].items()} for s in found if s not in entries}
    digests = [content.digest for content in experiment.survey.contents]
    return experiment, Dataset(experiment.survey.corpus, clip, entries, digests, copies)


def train_members(
    experiment: Experiment, dataset: Dataset, run: Run, teacher: Teacher | None = None
) -> None:
    """Write the run's settings and data, then each member's networks and scores."""
    record, memory = DataRecord.of(experiment), Memory.of(experiment.survey)
    if teacher:
        teachers = dict.fromkeys(experiment.plans, teacher.record(experiment))
        record = record.model_copy(update={"teachers": teachers})
        memory = Memory.joined([memory, *teacher.memories()])
    if is_intact(run.folder / DATA) and run.data.front_ends != record.front_ends:
        raise InputError(f"A feature has changed since {run.folder} began. Add --overwrite.")
    write_text(run.folder / SETTINGS, to_toml(experiment.settings))
    write_json(run.folder / DATA, record.model_dump(mode="json"))
    memory.save(run.folder / FINGERPRINTS)
    for note in record.notes:
        warn(note)
    for plan in experiment.plans.values():
        if plan.classifier.external:  # so that a download or a plugin fails now, not hours later
            Trainer(plan, dataset, len(next(iter(record.folds.values())).labels))
    for name in experiment.plans:
        with _member(experiment, dataset, run, name, teacher) as member:
            for fold, split in experiment.splits.items():
                member.train_fold(fold, split)
            if run.settings.refit:
                member.refit(*next(iter(experiment.splits.items())))
        fit_familiarity(experiment, dataset, run, name)


def _member(
    experiment: Experiment, dataset: Dataset, run: Run, name: str, teacher: Teacher | None
) -> AbstractContextManager[TrainedMember | SolvedMember]:
    if teacher:
        return closing(TaughtMember(experiment, dataset, run, name, teacher))
    kind = SolvedMember if experiment.plans[name].classifier.solved else TrainedMember
    return nullcontext(kind(experiment, dataset, run, name))
