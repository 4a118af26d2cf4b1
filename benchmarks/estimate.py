"""How long the reports' presets would take on TAU 2019 fold 1: python -m benchmarks.estimate

Times each kind of step on generated clips like TAU's, and multiplies by TAU's counts.
"""

import math
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from ascnet.config.plans import MemberPlan, clip_format, plan_member
from ascnet.config.presets import PRESETS
from ascnet.config.profile import Profile
from ascnet.config.request import Request
from ascnet.gans.models import GANS
from ascnet.gans.networks import GanShape
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.batches import Batches
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.survey import survey_corpus
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.extraction import extract
from ascnet.pipelines.support.progress import console
from ascnet.training.dataset import Dataset
from ascnet.training.gan_sampling import training_batches
from ascnet.training.gan_scheme import judge_of
from ascnet.training.loop import Loop
from ascnet.training.trainer import Trainer
from benchmarks.harness import race, stepper, write_corpus

CLIPS, DEVELOPMENT, TEST, CLASSES = 14_400, 9185, 4185, 10
VALIDATION = round(0.15 * DEVELOPMENT)
TRAINING = DEVELOPMENT - VALIDATION
STOPPED_EPOCHS = 30  # an assumption, for networks that stop early
TAU = Profile(48_000, 2, 0, (10.0,) * (CLIPS - TEST))
TIMED_CLIPS = 128
OUR_PRESETS = {"auto", "pretrained", "scratch", "student"}


def seconds(work: Callable[[], object]) -> float:
    """Of one call, once it is compiled, from about two seconds of calls."""
    once = race({"": work}, 1)[""]
    return race({"": work}, 2, math.ceil(0.7 / once))[""] if once < 0.7 else once


def epoch_s(loop: Loop, batches: Batches) -> float:
    return seconds(stepper(loop, batches.dataset())) * batches.steps_per_epoch / TIMED_CLIPS


@cache
def extracted(spec: MapSpec, clip: ClipFormat) -> tuple[Dataset, float]:
    """A dataset with this feature, and the seconds that a clip took."""
    survey = survey_corpus(corpus := open_labelled(Path("corpus")), 50)
    extract(survey, {spec: [0]}, clip)  # compiles
    started = time.perf_counter()
    entries = {spec: list(extract(survey, {spec: range(TIMED_CLIPS)}, clip)[0][spec].values())}
    elapsed = time.perf_counter() - started
    cities = (replace(r, columns={"city": str(n % 9)}) for n, r in enumerate(corpus.recordings))
    corpus = replace(corpus, recordings=tuple(cities))
    return Dataset(corpus, clip, entries), elapsed / TIMED_CLIPS


def examples_of(dataset: Dataset, plan: MemberPlan) -> object:
    return dataset.examples(plan, range(TIMED_CLIPS), sorted(set(dataset.corpus.column("label"))))


@cache
def classifier_s(plan: MemberPlan, clip: ClipFormat) -> tuple[float, float]:
    """Seconds to train on a clip for an epoch, and to score it."""
    dataset = extracted(plan.spec, clip)[0]
    trainer, examples = Trainer(plan, dataset, CLASSES), examples_of(dataset, plan)
    training = epoch_s(trainer.loop, trainer.batches(examples, 0))
    scoring = seconds(lambda: trainer.score(examples.store, examples.clips[:16])) / 16
    print(
        f"  {plan.system}, ms a clip: training {1000 * training:.1f}, scoring {1000 * scoring:.1f}"
    )
    return training, scoring


@cache
def rounds_s(kind: str, judge: MemberPlan, clip: ClipFormat) -> float:
    dataset, settings = extracted(judge.spec, clip)[0], judge.member.gan
    examples = examples_of(dataset, judge)
    shape = GanShape.for_maps(judge.spec, examples.store.shape)
    gan = GANS[kind](shape, CLASSES, settings)
    gan.adapt(examples)
    batches = training_batches(examples, shape, CLASSES, 0)
    generating = epoch_s(Loop(gan), batches)
    print(f"  {kind} on {judge.system.feature}, ms a clip: training {1000 * generating:.1f}")
    training, scoring = classifier_s(judge, clip)
    per_clip = settings.epochs * generating + 2 * (settings.judge_epochs * training + scoring)
    return settings.rounds * TRAINING / 2 * per_clip


def network_s(plan: MemberPlan, clip: ClipFormat) -> float:
    settings = plan.member.training
    others = tuple(name for name in plan.system.augmentations if name not in GANS)
    system = replace(plan.system, augmentations=others)
    plain = replace(plan, member=plan.member.model_copy(update={"system": str(system)}))
    training, scoring = classifier_s(plain, clip)
    validates = settings.schedule != "cosine"
    epochs = STOPPED_EPOCHS if validates and settings.patience else settings.epochs
    scored = VALIDATION * (epochs * validates + 1) + TEST
    return epochs * TRAINING * training + scored * scoring


def estimate(preset: str) -> str:
    settings = Request([preset]).resolve(TAU)
    clip = clip_format(settings, TAU)
    plans = [plan_member(member, TAU, clip) for member in settings.members.values()]
    schemes = {
        (kind, judge_of(extracted(plan.spec, clip)[0], plan))
        for plan in plans
        for kind in plan.system.augmentations_with("generator")
    }
    parts = {
        "features": sum(CLIPS * extracted(spec, clip)[1] for spec in {p.spec for p in plans}),
        "GAN rounds": sum(rounds_s(*scheme, clip) for scheme in schemes),
        "networks": settings.seeds * sum(network_s(plan, clip) for plan in plans),
    }
    parts["all"] = sum(parts.values())
    return f"{preset}: " + ", ".join(f"{name} {s / 3600:.2f} h" for name, s in parts.items())


if __name__ == "__main__":
    console.quiet = True
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["ASCNET_CACHE"] = "cache"
        write_corpus(Path(), TIMED_CLIPS)
        for name in sorted(PRESETS.keys() - OUR_PRESETS):
            print(estimate(name), flush=True)
