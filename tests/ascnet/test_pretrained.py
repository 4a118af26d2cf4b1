"""The default system. Random weights stand in for the backbone's, except on real data."""

import csv
import pickle

import numpy as np
import pytest
import soundfile
import soxr
from sklearn.model_selection import GroupKFold, cross_val_score

import ascnet
from ascnet.config.pretrained import why_not_pretrained
from ascnet.config.profile import Profile
from ascnet.inference.model import predict_one
from tests.checkpoints import write_checkpoint

LABELS = ("high", "low", "middle")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("weights") / "random.pt")


@pytest.fixture
def weights(checkpoint, monkeypatch):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(checkpoint))


@pytest.fixture(scope="module")
def solved(checkpoint, manifest, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASCNET_WEIGHTS", str(checkpoint))
        return ascnet.fit(manifest.parent / "audio", out=tmp_path_factory.mktemp("solved"))


def test_by_default_every_fold_is_scored_and_every_recording_is_learned(solved):
    metrics = solved.metrics
    assert (len(metrics["by_fold"]), metrics["recordings"], metrics["accuracy"]) == (5, 36, 1)
    assert (len(solved.model.card.trained_on), metrics["outside_data"]) == (36, ["AudioSet"])


def test_the_model_needs_no_checkpoint_and_gives_the_heads_answers(solved, manifest):
    scores = np.load(solved.networks(None, "head")[0].with_suffix(".npz"))
    path = manifest.parent / "audio" / scores["recordings"][0]
    found = solved.model.predict(path)
    assert found == pytest.approx(scores["probabilities"][0], abs=0.05)  # one left its group out
    assert found == pytest.approx(solved.model.predict(*soundfile.read(path)), abs=1e-5)


def test_a_model_of_a_low_rate_ignores_what_its_corpus_could_not_hold(solved, tone):
    waveform = soxr.resample(tone("low", 50) + tone("middle", 51), 16_000, 48_000)
    whistle = 0.05 * np.sin(2 * np.pi * 12_000 * np.arange(48_000) / 48_000)[:, None]
    clean, wide = (solved.model.predict(one, 48_000) for one in (waveform, waveform + whistle))
    assert wide == pytest.approx(clean, abs=0.01)
    assert (
        solved.model.classify(
            soxr.resample(tone("low", 52), 16_000, 48_000) + whistle, 48_000
        ).label
        == "low"
    )


def test_without_weights_it_is_refused_by_name(manifest, cli, tmp_path):
    refused = cli("train", "--data", manifest, "--system", "pretrained", "--out", tmp_path / "no")
    assert (refused.status, "ASCNET_WEIGHTS" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("profile", "layer", "reason"),
    [
        (Profile(16_000, 1, 0, (3.0,)), {"seeds": 2}, ""),
        (Profile(32_000, 2, 0, (2.0,), synthetic=True), {}, "synthetic"),
        (Profile(50, 1, 60, (30.0,)), {}, "maps"),
        (Profile(384_000, 1, 0, (1.0,)), {}, "not ordinary audio"),
        (Profile(16_000, 1, 0, (3.0,)), {"training": {"epochs": 3}}, "[training]"),
        (Profile(16_000, 1, 0, (3.0,)), {"clips": {"sample_rate_hz": 8000}}, "32000 Hz"),
    ],
)
def test_when_auto_is_scratch(profile, layer, reason, weights):
    found = why_not_pretrained(profile, [layer])
    assert reason in found if reason else not found


@pytest.mark.parametrize("clips", [1, 2])
@pytest.mark.draws_map
def test_two_clips_a_class_are_scored_and_one_is_trained_on(clips, weights, tone, cli, tmp_path):
    for number, label in enumerate(LABELS * clips):
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / "data" / label / f"{number}.wav", tone(label, number), 16_000)
    train = ["train", "--data", tmp_path / "data", "--out", tmp_path / "run"]
    result = cli(*train)
    assert result.status == 0, result.err
    assert ("it has no score" if clips == 1 else "on 6 test recordings") in result.out
    assert "already finished" in cli(*train).err
    if clips == 1:
        assert "Nothing can be held out" in cli(*train, "--system", "scratch").err
    model = ascnet.load(tmp_path / "run")
    assert [model.predict(tone(label, 99), 16_000).argmax() for label in LABELS] == [0, 1, 2]


def test_a_new_class_costs_only_its_own_features(
    solved, own_manifest, weights, tone, cli, tmp_path
):
    (folder := own_manifest.parent / "audio/both").mkdir()
    for seed in (70, 71):
        soundfile.write(folder / f"{seed}.wav", tone("low", seed) + tone("high", seed), 16_000)
    result = cli("train", "--data", folder.parent, "--fold", 1, "--out", tmp_path / "run")
    assert "Features: 4 computed, 72 from the cache" in result.err  # each has a degraded copy


def test_the_head_fuses_with_a_network_and_exports(weights, manifest, quick, tone, cli, tmp_path):
    dcnn = {f"members.logmel-mono-none-dcnn.{key}": value for key, value in quick.items()}
    systems = ["pretrained", "logmel-mono-none-dcnn"]
    run = ascnet.fit(manifest, system=systems, fusion="focal", out=tmp_path / "run", settings=dcnn)
    assert run.metrics["accuracy"] == 1
    with (run.folder / "predictions.csv").open() as file:
        row = next(csv.DictReader(file))
    expected = run.model.predict(path := manifest.parent / row["filename"])
    assert expected == pytest.approx([float(row[label]) for label in LABELS], abs=3e-3)
    assert cli("export", run.folder, "--out", tmp_path / "a.tflite").status == 0
    assert ascnet.load(tmp_path / "a.tflite").predict(path) == pytest.approx(expected, abs=1e-3)


def test_embed_gives_a_row_for_each_clip(weights, solved, tone, cli, tmp_path):
    waveform = np.concatenate([tone("low", 0), tone("high", 1), tone("low", 2, 0.5)])
    soundfile.write(path := tmp_path / "a.wav", waveform, 16_000, "FLOAT")
    assert cli("embed", path, "--clip", 1, "--out", tmp_path / "a.npz").status == 0
    found = np.load(tmp_path / "a.npz")
    assert (found["start"].tolist(), found["end"].tolist()) == ([0, 1, 1.5], [1, 2, 2.5])
    assert found["filename"].tolist() == [str(path)] * 3
    np.testing.assert_allclose(
        found["embeddings"], ascnet.embed(waveform, 16_000, clip_s=1), atol=1e-5
    )
    assert cli("embed", path, "--model", solved.folder, "--out", tmp_path / "a.npz").status == 0
    rows = np.load(tmp_path / "a.npz")["embeddings"]
    reference = predict_one(solved.model.embedder(), tone("low", 5), 16_000)
    distances = np.linalg.norm(rows - reference.clips["embedding"], axis=1)
    assert distances[0] < distances[1]


def test_the_estimator_works_with_scikit_learn(weights, tone, manifest):
    y = np.array([7, 3, 12] * 4)
    waveforms = [tone(LABELS[n % 3], n, seconds=1 + n / 100) for n in range(12)]
    classifier = ascnet.SceneClassifier(sample_rate=16_000)
    scores = cross_val_score(classifier, waveforms, y, groups=np.arange(12) // 3, cv=GroupKFold(2))
    assert scores.tolist() == [1, 1]
    paths = sorted(manifest.parent.glob("audio/*/*0/*.wav"))
    fitted = ascnet.SceneClassifier().fit(
        paths, [path.parts[-3] for path in paths], groups=range(6)
    )
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.predict([manifest.parent / "audio/middle/middle3/0.wav"]).tolist() == ["middle"]


def test_a_batch_gets_advice_and_a_model_prints_on_one_line(solved):
    for batch in (np.zeros((4, 16_000, 1)), np.zeros((2, 16_000)), [np.zeros(900), np.zeros(800)]):
        with pytest.raises(ascnet.InputError, match="call it for each recording"):
            solved.model.predict(batch, 16_000)
    assert repr(solved.model) == (
        "<ascnet.Model of 3 classes ('high', 'low', 'middle'); clips of 1 s, 32000 Hz>"
    )
