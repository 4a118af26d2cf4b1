import csv
import io
from functools import partial

import numpy as np
import pytest
import soundfile
from scipy.spatial.distance import cdist

import ascnet
from ascnet.inference.familiarity import placed
from ascnet.training.familiarity import (
    REFUSED,
    SHRINKAGE,
    fit_reference,
    held_out_familiarity,
    threshold,
)
from tests.ascnet.test_stored_formats import unpack

WHOLE = [(slice(None), 1)]
FIT = partial(fit_reference, blocks=WHOLE)


def places(random, centres, groups, takes=3):
    """Rows, labels and groups. Takes of one place are much closer than places of one class."""
    labels = np.arange(groups) % len(centres)
    rows = np.repeat(centres[labels] + random.normal(0, 0.5, (groups, centres.shape[1])), takes, 0)
    rows = (rows + random.normal(0, 0.1, rows.shape)).astype(np.float32)
    return rows, np.repeat(labels, takes), np.repeat(np.arange(groups), takes)


def test_familiarity_is_a_shrunk_mahalanobis_distance():
    random = np.random.default_rng(0)
    rows, labels, _ = places(random, random.normal(size=(3, 12)), 30)
    reference, new = fit_reference(rows, labels, WHOLE), random.normal(size=(9, 12))
    points, queries = (placed(x, reference.mean, reference.scale) for x in (rows, new))
    centres = np.array([points[labels == label].mean(0) for label in range(3)])
    within = np.cov((points - centres[labels]).T, bias=True)
    inverse = np.linalg.inv(np.eye(13) + within / (SHRINKAGE * within.trace()))
    logs = np.log(cdist(queries, centres, "mahalanobis", VI=inverse) ** 2)
    assert reference.familiarity(new) == pytest.approx(logs.mean(1) / 3 - logs.min(1), abs=1e-3)


@pytest.mark.parametrize(("classes", "groups"), [(2, 200), (500, 2000)])
def test_few_new_places_are_refused_and_new_classes_are(classes, groups):
    random = np.random.default_rng(1)
    centres = random.normal(size=(classes, 100))
    rows, labels, owners = places(random, centres, groups)
    least = threshold(held_out_familiarity(rows, labels, owners, FIT), groups)
    reference = fit_reference(rows, labels, WHOLE)
    known, foreign = (
        places(random, c, 2000, 1)[0] for c in (centres, random.normal(size=(99, 100)))
    )
    assert 0.002 < np.mean(reference.familiarity(known) < least) < 0.06
    assert np.mean(reference.familiarity(foreign) < least) > 0.95


@pytest.mark.parametrize("groups", [4, 10, 24, 100])
def test_few_groups_give_a_cautious_threshold(groups):
    draws = np.random.default_rng(groups).normal(size=(2000, groups + 1))
    assert np.mean([one[0] < threshold(one[1:], groups) for one in draws]) < 1.4 * REFUSED


def test_one_group_a_class_gives_nothing_to_judge_by():
    rows, labels, groups = places(np.random.default_rng(0), np.eye(3), 3, 1)
    assert np.isnan(held_out_familiarity(rows, labels, groups, FIT)).all()
    assert np.isfinite(fit_reference(rows, labels, WHOLE).familiarity(rows)).all()


def test_a_model_of_feature_maps_has_both_states(tmp_path):
    random = np.random.default_rng(0)
    for label, slope in (("falling", -1), ("rising", 1)):
        (tmp_path / "maps" / label).mkdir(parents=True)
        for number in range(10):
            values = random.normal(slope * np.arange(12) / 4, 1, (50, 12))
            np.save(tmp_path / "maps" / label / f"{label}{number}.npy", values)
    system, settings = "precomputed-mono-none-dcnn", {"training.epochs": 1}
    model = ascnet.fit(
        tmp_path / "maps", system=system, out=tmp_path / "r", settings=settings
    ).model
    assert model.classify(random.normal(np.arange(12) / 4, 1, (50, 12))).label in model.labels
    assert model.classify(random.normal(np.arange(12) / 4, 9, (50, 12))).label == "unknown"
    assert model.classify(np.full((50, 12), -23.0)).label == "silence"


def test_a_trained_model_and_its_fusion_know_their_limits(run, tone, cli, tmp_path):
    pulses = tone("low", 0) * (np.arange(16_000) % 4000 < 300)[:, None]
    sounds = {
        "a": (tone("low", 1), "low"),
        "b": (np.zeros(32_000), "silence"),
        "c": (pulses, "unknown"),
        "d": (tone("low", 1)[:800], "unknown"),
        "e": (np.c_[np.zeros((16_000, 2)), tone("high", 2)], "high"),
    }
    for name, (samples, _) in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16_000)
    found = csv.DictReader(io.StringIO(cli("predict", run.folder, tmp_path).out))
    assert [row["label"] for row in found] == [label for _, label in sounds.values()]
    level = run.model.forward([tone("low", 1)])["level_dbfs"]
    assert level == pytest.approx(10 * np.log10(np.mean(tone("low", 1) ** 2)), abs=0.05)
    assert cli("fuse", run.folder, "--out", tmp_path / "fused").status == 0
    assert ascnet.load(tmp_path / "fused").classify(pulses, 16_000).label == "unknown"


@pytest.mark.filterwarnings("ignore:Do not trust")
def test_a_model_of_the_first_release_gains_only_silence(tone, tmp_path):
    unpack("format1.zip", tmp_path)
    model = ascnet.load(tmp_path / "model.tflite")
    assert model.classify(np.zeros(16_000), 16_000) == ("silence", 1)
    assert model.classify(tone("low", 0)[:200], 16_000).label in model.labels
