"""A finished run as a teacher, with the unlabelled audio that it is also to be asked about."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ascnet.config.experiment import Experiment
from ascnet.inference.model import Model, from_keras
from ascnet.pipelines.corpora.unlabelled import Unlabelled
from ascnet.pipelines.features.audioset_blocks import BACKBONE_BLOCKS, blocks_of
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import digest_of, is_intact
from ascnet.runs.data import TeacherRecord
from ascnet.runs.memory import FINGERPRINTS, Memory
from ascnet.runs.run import Run, stage_name

if TYPE_CHECKING:
    from ascnet.runs.metrics import RunMetrics


@dataclass(frozen=True)
class Teacher:
    run: Run
    unlabelled: Unlabelled | None = None

    @cached_property
    def scored(self) -> RunMetrics:
        from ascnet.runs.metrics import RunMetrics

        return RunMetrics(self.run)

    def model(self, fold: int | None) -> Model:
        """Where it has a backbone, its embedding is that alone: a student has statistics itself."""
        graph = self.scored.graph(fold)
        spec = self.run.data.front_ends[
            next(iter(graph.get_layer("probabilities").fusion.weights))
        ].spec
        if spec.transform == "audioset":
            values = graph.output["embedding"][:, : blocks_of(spec)[BACKBONE_BLOCKS[-1]].stop]
            graph = type(graph)(graph.input, graph.output | {"embedding": values})
        return from_keras(graph)

    def identity(self) -> dict[str, Any]:
        """Digests that change if the teacher or the unlabelled audio does."""
        heard = self.unlabelled and digest_of(self.unlabelled.survey.listed_digests())
        return {"teacher": digest_of(self.run.metrics), "unlabelled": heard}

    def allowed(self, held_out: np.ndarray) -> np.ndarray:
        """The unlabelled recordings that may be used while these labelled ones are held out."""
        return self.unlabelled.apart_from(held_out) if self.unlabelled else np.empty(0, int)

    def memories(self) -> list[Memory]:
        """Of all that a student may meet, by itself or through its teacher."""
        path = self.run.folder / FINGERPRINTS
        own = [Memory.of(self.unlabelled.survey)] if self.unlabelled else []
        return [*own, Memory.load(path)] if is_intact(path) else own

    def record(self, student: Experiment) -> TeacherRecord:
        if len(student.survey.contents) < len(self.run.data.rows):
            raise InputError("A student needs all of its teacher's recordings, and some failed.")
        tests: dict[int | None, np.ndarray] = {n: one.test for n, one in student.splits.items()}
        tests |= {None: np.empty(0, int)} if student.settings.refit else {}
        contents = self.unlabelled.survey.contents if self.unlabelled else ()
        unlabelled = {
            stage_name(fold): sorted(
                {contents[index].digest for index in self.allowed(test)}.union(
                    *(one.unlabelled[stage_name(fold)] for one in self.run.data.teachers.values())
                )
            )
            for fold, test in tests.items()
        }
        metrics, fold = self.run.metrics, str(student.settings.fold)
        return TeacherRecord(
            systems=[member.system for member in self.run.settings.members.values()],
            outside_data=self.scored.outside_data,
            accuracy=metrics.get("by_fold", {}).get(fold, metrics)["accuracy"],
            unlabelled=unlabelled,
        )
