"""A run's metrics, from its stored scores: fusion is fitted on validation and scored on test."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ascnet.config.presets import PUBLISHED_SYSTEMS, published_fusion
from ascnet.config.registry import CLASSIFIERS, System
from ascnet.pipelines.support.storage import read_json
from ascnet.runs.assembly import assemble
from ascnet.runs.data import StoredRecording
from ascnet.runs.run import Run
from ascnet.scoring.evaluation import Evaluation
from ascnet.scoring.fusion import Fusion, HeldOut, fit_fusion
from ascnet.scoring.scores import Scores, per_recording
from ascnet.version import FORMAT_VERSION

TAU_2019_FOLD_1 = (9185, 4185, 10)  # training clips, test clips, classes


@dataclass(frozen=True)
class RunMetrics:
    """Fits each fold's fusion on validation scores, and evaluates members and fusions."""

    run: Run

    @property
    def fused_members(self) -> list[str]:
        return list(self.run.settings.fusion.members or self.run.settings.members)

    @property
    def outside_data(self) -> list[str]:
        """What the members, or their teachers, were pretrained on."""
        systems = (System.parse(one.system, False) for one in self.run.settings.members.values())
        taught = (teacher.outside_data for teacher in self.run.data.teachers.values())
        return sorted(set().union(*(system.outside_data for system in systems), *taught))

    @cached_property
    def fusions(self) -> dict[str, dict[int, Fusion]]:
        """By method, the model's own first, and by fold."""
        settings = self.run.settings.fusion
        held_out = {fold: self._held_out(fold) for fold in self.run.data.folds}
        return {
            method: {
                fold: fit_fusion(scores, settings.model_copy(update={"method": method}))
                for fold, scores in held_out.items()
            }
            for method in dict.fromkeys([settings.method, *settings.also_score])
        }

    @cached_property
    def tested(self) -> dict[str, Evaluation]:
        return {method: self.fused(method, "test") for method in self.fusions}

    @property
    def final(self) -> Evaluation:
        return self.tested[self.run.settings.fusion.method]

    def graph(self, fold: int | None) -> keras.Model:
        """A fold's whole model. The refit has the first fold's fusion."""
        by_fold = self.fusions[self.run.settings.fusion.method]
        return assemble(self.run, fold, by_fold[next(iter(by_fold)) if fold is None else fold])

    def fused(self, method: str, side: str) -> Evaluation:
        parts = []
        for fold, fusion in self.fusions[method].items():
            labels = self.run.data.folds[fold].labels
            scores, owners = self._stacked(fold, side)
            probabilities = per_recording(fusion.apply(scores, labels).numpy(), owners)
            parts.append((self._rows(fold, side), labels, probabilities))
        return Evaluation.pooled(parts)

    def as_dict(self) -> dict[str, Any]:
        """The contents of `metrics.json`."""
        data, settings = self.run.data, self.run.settings
        about = {
            "format_version": FORMAT_VERSION,
            "corpus": data.corpus,
            "synthetic": data.synthetic,
            "fusion": settings.fusion.method,
            "model": self._shipped(),
            "outside_data": self.outside_data,
            "teachers": {
                n: one.model_dump(include={"systems", "accuracy"})
                for n, one in data.teachers.items()
            },
            "skipped": data.skipped,
        }
        if not data.is_tested:
            return about | {"accuracy": None, "log_loss": None, "recordings": 0}
        summary = self.final.summary()
        self._mark_seen_cities(summary["by_city"])
        fold_of_row = [str(fold) for fold, record in data.folds.items() for _ in record.test]
        fusions = {
            method: self._compared(self.tested[method])
            | {"by_fold": {fold: asdict(fusion) for fold, fusion in by_fold.items()}}
            for method, by_fold in self.fusions.items()
        }
        return about | {
            **summary,
            "by_fold": self.final.by(fold_of_row),
            "published_percent": published_fusion(settings) if self._is_tau_2019 else None,
            "systems": {name: self._system(name) for name in settings.members},
            "fusions": fusions,
        }

    def _rows(self, fold: int, side: str) -> list[StoredRecording]:
        return [self.run.data.rows[index] for index in getattr(self.run.data.folds[fold], side)]

    def _selected(self, scores: Scores, fold: int, side: str) -> tuple[np.ndarray, np.ndarray]:
        digests = [row.digest for row in self._rows(fold, side)]
        return scores.select(digests, self.run.data.folds[fold].labels)

    def _stacked(self, fold: int, side: str) -> tuple[np.ndarray, np.ndarray]:
        selected = [
            self._selected(self.run.scores(fold, m, side), fold, side) for m in self.fused_members
        ]
        return np.stack([scores for scores, _ in selected]), selected[0][1]

    def _held_out(self, fold: int) -> HeldOut:
        rows, labels = self._rows(fold, "validation"), self.run.data.folds[fold].labels
        truth = np.searchsorted(labels, [row.label for row in rows])
        groups = len({row.group for row in rows})
        share = np.mean([self._trained_share(fold, name) for name in self.fused_members])
        scores, owners = self._stacked(fold, "validation")
        return HeldOut(self.fused_members, labels, scores, owners, truth, groups, float(share))

    def _trained_share(self, fold: int, name: str) -> float:
        """How much of the final network's training data its held-out stand-ins had."""
        record, settings = self.run.data.folds[fold], self.run.settings
        classifier = CLASSIFIERS.get(System.parse(settings.members[name].system, False).classifier)
        has_final = record.test or settings.refit  # a tuning trial has none
        if not (record.out_of_fold and has_final) or (classifier and classifier.solved):
            return 1
        return 1 - 1 / settings.split.inner_folds

    def _evaluated(self, by_fold: Sequence[Scores], side: str) -> Evaluation:
        return Evaluation.pooled(
            [
                (
                    self._rows(fold, side),
                    record.labels,
                    per_recording(*self._selected(scores, fold, side)),
                )
                for (fold, record), scores in zip(self.run.data.folds.items(), by_fold)
            ]
        )

    def _compared(self, evaluation: Evaluation) -> dict[str, Any]:
        return evaluation.headline() | {
            "accuracy_interval": evaluation.interval(),
            "lead_interval": evaluation.interval(against=self.final),  # over the final model
        }

    def _system(self, name: str) -> dict[str, Any]:
        run, system = self.run, self.run.settings.members[name].system
        test, validation = (
            self._evaluated([run.scores(fold, name, side) for fold in run.data.folds], side)
            for side in ("test", "validation")
        )
        seeds: list[tuple[Path, ...]] = list(
            zip(*(run.networks(fold, name) for fold in run.data.folds))
        )
        by_seed = [
            self._evaluated([Scores.load(p.with_suffix(".npz")) for p in ps], "test")
            for ps in seeds
        ]
        records = [
            read_json(p)
            for fold in run.data.folds
            for p in run.member_folder(fold, name).glob("seed*.json")
        ]
        return {
            "system": system,
            **self._compared(test),
            "validation": validation.headline() if validation.rows else None,
            "seed_accuracies": [evaluation.headline()["accuracy"] for evaluation in by_seed],
            "published_percent": PUBLISHED_SYSTEMS.get(system) if self._is_tau_2019 else None,
            "training_seconds": sum(
                one.get("seconds", 0) for r in records for one in [r, *r["history"]]
            ),
            "parameters": records[0]["parameters"],
            "multiply_adds": records[0]["multiply_adds"],
        }

    @cached_property
    def _is_tau_2019(self) -> bool:
        """Only decides whether published figures are shown beside ours."""
        folds = self.run.data.folds
        sizes = [(len(f.development), len(f.test), len(f.labels)) for f in folds.values()]
        return sizes == [TAU_2019_FOLD_1]

    def _mark_seen_cities(self, by_city: dict[str, dict[str, Any]]) -> None:
        for fold in self.run.data.folds:
            trained, tested = (
                {row.columns.get("city", "") for row in self._rows(fold, side)}
                for side in ("development", "test")
            )
            for city in tested & by_city.keys():
                by_city[city]["seen"] = by_city[city].get("seen", False) or city in trained

    def _shipped(self) -> str:
        folds = list(self.run.data.folds)
        if not self.run.data.is_tested:
            return "trained on every recording, with none to spare for a test, so it has no score"
        if self.run.settings.refit:
            return "refitted on all recordings after scoring, so it has no test score of its own"
        return f"fold {folds[0]}'s model" if len(folds) > 1 else "the model that was scored"
