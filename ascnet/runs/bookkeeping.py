"""What a run writes down about its data and splits."""

import importlib
from dataclasses import asdict

import numpy as np

from ascnet.config.plans import MemberPlan
from ascnet.pipelines.corpora.splits import Split
from ascnet.pipelines.support.errors import first_few
from ascnet.runs.run import DataRecord, FoldRecord, FrontEnd, Row
from ascnet.training.workshop import Workshop
from ascnet.version import VERSION

LIBRARIES = ("tensorflow", "keras", "numpy", "librosa", "soundfile", "soxr", "av")


def data_record(
    workshop: Workshop, plans: dict[str, MemberPlan], splits: dict[int, Split]
) -> DataRecord:
    corpus = workshop.corpus
    rows = [
        Row(
            name=recording.title,
            label=recording.label,
            group=recording.group,
            columns={
                key: recording.columns[key]
                for key in ("city", "device")
                if key in recording.columns
            },
            digest=content.digest,
            stereo=content.stereo,
            bandwidth_hz=content.bandwidth_hz,
        )
        for recording, content in zip(corpus.recordings, workshop.contents)
    ]
    folds = {
        fold: FoldRecord(
            labels=sorted(set(workshop.column("label", split.development))),
            development=split.development.tolist(),
            validation=np.concatenate([part.validation for part in split.parts]).tolist(),
            test=split.test.tolist(),
            out_of_fold=len(split.parts) > 1,
        )
        for fold, split in splits.items()
    }
    return DataRecord(
        corpus=corpus.name,
        licence=corpus.licence,
        synthetic=corpus.synthetic,
        grouped=corpus.grouped,
        skipped=list(corpus.skipped),
        notes=[note for fold, split in splits.items() for note in _notes(workshop, fold, split)],
        libraries={
            "ascnet": VERSION,
            **{name: importlib.import_module(name).__version__ for name in LIBRARIES},
        },
        clip=asdict(workshop.clip),
        front_ends={name: FrontEnd(spec=p.spec, deltas=p.deltas) for name, p in plans.items()},
        rows=rows,
        folds=folds,
    )


def _notes(workshop: Workshop, fold: int, split: Split) -> list[str]:
    def labels(recordings: np.ndarray) -> set[str]:
        return set(workshop.column("label", recordings))

    trained = labels(split.development)
    held_out = set().union(*(labels(part.validation) for part in split.parts))
    findings = {
        "left out of training, for sharing a group or their audio with held-out recordings": (
            workshop.column("title", split.withheld)
        ),
        "test classes that training lacks, which count as errors": sorted(
            labels(split.test) - trained
        ),
        "classes with no test recording": sorted(trained - labels(split.test)),
        "classes with too few groups to hold one out for validation": sorted(trained - held_out),
    }
    return [
        f"Fold {fold}, {what}: {first_few(names)}." for what, names in findings.items() if names
    ]
