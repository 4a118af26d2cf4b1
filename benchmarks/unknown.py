"""How well `predict` tells unknown sounds from known ones, and what a timeline gets right.

python -m benchmarks.unknown DATA [--system scratch] [--folds 1 2] [--pairs 10]

DATA is as for ASCNET_TEST_DATA. The figures do not depend on the classifier, only on its feature,
so nothing is trained: this fits the reference that `train` would, and applies it to cached maps.
`--run RUN`, an ESC-10 run of one fold, goes through the whole model instead: it adds quiet, MP3 and
8 kHz copies of the test recordings, and a timeline.
"""

import argparse
import io
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
import soxr

import ascnet
from ascnet.config.experiment import Experiment, read_corpus, with_groups_and_folds
from ascnet.config.request import Request
from ascnet.inference.decisions import SILENCE, UNKNOWN, Decider
from ascnet.inference.model import predict_all, predict_one
from ascnet.inference.timeline import segments
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.support.progress import silenced
from ascnet.quiet import start_tensorflow

RATE = 44_100


class Summarised:
    """A corpus's cached maps, summarised."""

    def __init__(
        self,
        manifest: Path,
        system: str,
        clips: dict | None = None,
        like: Summarised | None = None,
    ) -> None:
        """With `like`, its maps are those of that corpus's model."""
        from ascnet.training.familiarity import sampled_summaries
        from ascnet.training.members import extract_features

        request = Request([system], [{"fold": "all", "clips": clips or {}}])
        with silenced():
            survey = read_corpus([manifest], request.run_settings())
            survey = with_groups_and_folds(survey, request.run_settings())
            experiment = Experiment.plan(survey, request)
            if like:
                experiment = replace(experiment, plans=like.experiment.plans)
            self.experiment, self.dataset = extract_features(experiment)
        self.spec = next(iter(self.experiment.plans.values())).spec
        self.labels = np.array(self.dataset.corpus.column("label"))
        self.rows = sampled_summaries(self.dataset, self.spec, np.arange(len(self.labels)), 10**6)

    def refused(self, fold: int, classes: list[str], foreign: Summarised) -> tuple[float, float]:
        """The shares of unknown among test recordings of `classes`, and among foreign ones."""
        from ascnet.training.familiarity import fit_with_threshold

        split, known = self.experiment.splits[fold], np.flatnonzero(np.isin(self.labels, classes))
        used = np.isin(self.rows[1], np.intersect1d(split.development, known))
        fitted = fit_with_threshold(self.dataset, self.spec, *(one[used] for one in self.rows))

        def share(corpus: Summarised, recordings: np.ndarray) -> float:
            summaries, owners, is_copy = corpus.rows
            familiarity = fitted.reference.familiarity(summaries[~is_copy])
            below = familiarity < fitted.thresholds["least_familiarity"]
            votes = np.bincount(owners[~is_copy], below) / np.bincount(owners[~is_copy])
            return float(np.mean(votes[recordings] > 0.5))

        others = np.flatnonzero(~np.isin(foreign.labels, classes))
        return share(self, np.intersect1d(split.test, known)), share(foreign, others)


def by_corpus(data: Path, system: str, folds: list[int] | None, pairs: int) -> None:
    clips = {"sample_rate_hz": 32_000, "length_s": 5}
    ten, twenty = (Summarised(data / f"{name}.csv", system, clips) for name in ("esc10", "esc20"))
    random, classes = np.random.default_rng(0), sorted(set(ten.labels))
    twos = random.permutation(list(itertools.combinations(classes, 2)))[:pairs].tolist()
    # ESC-20 is at 16 kHz, and each model hears the other corpus through its own front end.
    as_ten, as_twenty = (
        Summarised(data / f"{name}.csv", system, clips, like)
        for name, like in (("esc20", ten), ("esc10", twenty))
    )
    trials = [
        ("ESC-10 against ESC-20", ten, [classes], as_ten),
        ("ESC-20 against ESC-10", twenty, [sorted(set(twenty.labels))], as_twenty),
        (f"two ESC-10 classes against ESC-20 ({len(twos)} pairs)", ten, twos, as_ten),
    ]
    steady = [one for one in classes if one in ("chainsaw", "helicopter", "rain", "sea_waves")]
    twos = [list(two) for two in itertools.combinations(steady, 2)]
    trials.append(("two steady ESC-10 classes against ESC-20", ten, twos, as_ten))
    if system == "scratch":
        tut = Summarised(data / "tut2016" / "clips.csv", system)
        scenes = random.permutation(sorted(set(tut.labels))).reshape(-1, 3)
        kept = [sorted(set(tut.labels) - set(three)) for three in scenes]
        trials.append(("twelve TUT 2016 scenes against the other three", tut, kept, tut))
    for title, corpus, choices, foreign in trials:
        cases = itertools.product(folds or corpus.experiment.splits, choices)
        known, unknown = np.mean([corpus.refused(*case, foreign) for case in cases], axis=0)
        print(f"{system}, {title}: {known:.1%} of known refused, {unknown:.1%} of foreign")


def _heard(path: Path) -> np.ndarray:
    return soxr.resample(*soundfile.read(path, dtype="float32"), RATE)


def _stored(samples: np.ndarray, rate: int, container: str, **options: object) -> np.ndarray:
    soundfile.write(file := io.BytesIO(), samples, rate, format=container, **options)
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]


def _stretches(known: dict, foreign: dict, random: np.random.Generator) -> Iterator[tuple]:
    """(label, samples) of 20 s or more, with ends off the grid of clips."""
    for label, other in zip(known, random.permutation(list(foreign))):
        size = int(random.uniform(20, 30) * RATE)
        dead = random.normal(0, random.choice([0, 1e-4, 1e-3]), size)
        for name, own in ((label, known[label]), (UNKNOWN, foreign[other])):
            yield name, np.concatenate(own)[: int(random.uniform(20, 30) * RATE)]
        yield SILENCE, dead


def by_model(data: Path, run: ascnet.Run) -> None:
    model, (fold, *_) = run.model, run.data.folds
    decider, known, foreign = Decider(model.card), {}, {}
    for name, by_label in (("esc10", known), ("esc20", foreign)):
        for one in open_labelled(data / f"{name}.csv").recordings:
            if one.sides[fold] == "test":
                by_label.setdefault(one.label, []).append(_heard(one.path))
    clips = list(itertools.chain(*known.values()))
    mp3 = {"bitrate_mode": "CONSTANT", "compression_level": 0.9}
    for title, rate, copies in (
        ("known", RATE, clips),
        ("30 dB quieter", RATE, [_stored(x / 10**1.5, RATE, "WAV") for x in clips]),
        ("MP3 at 64 kbit/s", RATE, [_stored(x, RATE, "MP3", **mp3) for x in clips]),
        ("8 kHz", 8000, [_stored(soxr.resample(x, RATE, 8000), 8000, "WAV") for x in clips]),
        ("foreign", RATE, list(itertools.chain(*foreign.values()))),
    ):
        states = [decider.state(one) for one in predict_all(model.predictor(), copies, rate)]
        counts = {state: states.count(state) for state in (UNKNOWN, SILENCE)}
        print(f"{title}: {counts} of {len(states)}")

    # ESC pads short sounds with zeros, which are truly silence, so the padding is cut off.
    trimmed = [
        {
            label: [x[: np.flatnonzero(abs(x) > 1e-4)[-1]] for x in own] * 9
            for label, own in by.items()
        }
        for by in (known, foreign)
    ]
    labels, parts = zip(*_stretches(*trimmed, np.random.default_rng(0)))
    ends = np.cumsum([len(part) / RATE for part in parts])
    times = np.arange(0, ends[-1], 0.1)
    stretch = np.searchsorted(ends, times)
    for hop_s in (None, 1):
        predictor = replace(model.predictor(), metered=True).hopping(hop_s)
        prediction = predict_one(predictor, np.concatenate(parts), RATE)
        timeline = segments(prediction, decider, predictor.hop_s, 2)
        places = np.searchsorted([one.end for one in timeline], times)
        right = np.array([one.label for one in timeline])[places] == np.array(labels)[stretch]
        shares = np.bincount(stretch, right) / np.bincount(stretch)
        print(
            f"timeline of {ends[-1]:.0f} s, hop {predictor.hop_s:g} s: {right.mean():.1%} right;",
            f"of {len(parts)} stretches, {(shares > 0).sum()} found,",
            f"{(shares > 0.5).sum()} mostly right",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--system", default="pretrained")
    parser.add_argument("--folds", type=int, nargs="+")
    parser.add_argument("--pairs", type=int, default=45)
    parser.add_argument("--run", type=ascnet.Run)
    given = parser.parse_args()
    start_tensorflow()
    if given.run:
        by_model(given.data, given.run)
    else:
        by_corpus(given.data, given.system, given.folds, given.pairs)


if __name__ == "__main__":
    main()
