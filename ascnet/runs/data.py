"""`data.json`: what a run writes down about its recordings and splits."""

import importlib
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import Field

from ascnet.config.experiment import Experiment
from ascnet.pipelines.corpora.corpus import Corpus
from ascnet.pipelines.corpora.splits import Split
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.support.errors import first_few
from ascnet.pipelines.support.sections import Section
from ascnet.version import VERSION

LIBRARIES = ("tensorflow", "keras", "numpy", "soundfile", "soxr", "av")


class StoredRecording(Section):
    """A recording, as a run remembers it."""

    name: str
    label: str
    group: str
    columns: dict[str, str]
    digest: str  # of its decoded content
    stereo: bool
    bandwidth_hz: float


class FoldRecord(Section):
    """Recordings by their place in `DataRecord.rows`."""

    labels: list[str]
    development: list[int]  # all that were trained, stopped or fused on
    validation: list[int]  # those with held-out scores
    test: list[int]
    out_of_fold: bool


class FrontEnd(Section):
    spec: MapSpec
    deltas: bool


class TeacherRecord(Section):
    """What a member was taught by."""

    systems: list[str]
    outside_data: list[str]
    accuracy: float | None  # on the recordings that the student is tested on
    unlabelled: dict[str, list[str]]  # by `stage_name`: digests of what it, or its teacher, heard


class DataRecord(Section):
    """What the corpus turned out to be once it was decoded and split."""

    corpus: str
    licence: str
    synthetic: bool
    grouped: bool
    skipped: list[str]
    notes: list[str]  # about the splits
    corpus_notes: list[str] = Field(default_factory=list)  # about how it was read and grouped
    libraries: dict[str, str]
    clip: dict[str, Any]
    front_ends: dict[str, FrontEnd]
    rows: list[StoredRecording]
    folds: dict[int, FoldRecord]
    teachers: dict[str, TeacherRecord] = Field(default_factory=dict)  # by member

    @property
    def is_tested(self) -> bool:
        return any(fold.test for fold in self.folds.values())

    @classmethod
    def of(cls, experiment: Experiment) -> DataRecord:
        corpus, splits = experiment.survey.corpus, experiment.splits
        labels = np.array(corpus.column("label"))
        rows = [
            StoredRecording(
                name=recording.title,
                label=recording.label,
                group=recording.group,
                columns={k: v for k, v in recording.columns.items() if k in ("city", "device")},
                digest=content.digest,
                stereo=content.stereo,
                bandwidth_hz=content.bandwidth_hz,
            )
            for recording, content in zip(corpus.recordings, experiment.survey.contents)
        ]
        folds = {
            fold: FoldRecord(
                labels=np.unique(labels[split.development]).tolist(),
                development=split.development.tolist(),
                validation=split.validation.tolist(),
                test=split.test.tolist(),
                out_of_fold=len(split.parts) > 1,
            )
            for fold, split in splits.items()
        }
        versions = {name: importlib.import_module(name).__version__ for name in LIBRARIES}
        return cls(
            corpus=corpus.name,
            licence=corpus.licence,
            synthetic=corpus.synthetic,
            grouped=corpus.grouped,
            skipped=list(corpus.skipped),
            notes=[note for fold, split in splits.items() for note in _notes(corpus, fold, split)],
            corpus_notes=list(corpus.notes),
            libraries={"ascnet": VERSION, **versions},
            clip=asdict(experiment.clip),
            front_ends={
                n: FrontEnd(spec=p.spec, deltas=p.deltas) for n, p in experiment.plans.items()
            },
            rows=rows,
            folds=folds,
        )


def _notes(corpus: Corpus, fold: int, split: Split) -> list[str]:
    trained, held_out, tested = (
        {corpus.recordings[index].label for index in side}
        for side in (split.development, split.validation, split.test)
    )
    findings = {
        "left out of training, for sharing a group or their audio with held-out recordings": [
            corpus.recordings[index].title for index in split.withheld
        ],
        "test classes that training lacks, which count as errors": sorted(tested - trained),
        "classes with no test recording": sorted(trained - tested) if tested else [],
        "classes with too few groups to hold one out for validation": sorted(trained - held_out),
    }
    return [
        f"Fold {fold}, {what}: {first_few(names)}." for what, names in findings.items() if names
    ]
