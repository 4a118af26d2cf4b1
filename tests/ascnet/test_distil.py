import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import ascnet
from ascnet.cli import main
from ascnet.config.plans import clip_format, plan_member
from ascnet.config.profile import Profile
from ascnet.config.request import Request
from ascnet.inference.model import Model
from ascnet.networks.building import build_network, multiply_adds
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.corpora.unlabelled import survey_unlabelled
from ascnet.pipelines.features.catalogue import FeatureSettings, map_spec
from ascnet.runs.recordings import find_recordings
from ascnet.training import transfer
from tests import stand_in

QUICK = {"training.epochs": 20, "network.filters": 8, "features.bands": 16, "split.inner_folds": 0}


@pytest.fixture(scope="module")
def unlabelled(run, manifest, tone, tmp_path_factory):
    """Three new recordings, and a quieter copy of one that the run is tested on."""
    folder = tmp_path_factory.mktemp("unlabelled")
    for seed, label in enumerate(run.model.labels, 900):
        soundfile.write(folder / f"{'abc'[seed % 3] * 4}.wav", tone(label, seed), 16_000)
    tested = run.data.rows[run.data.folds[1].test[0]].name
    soundfile.write(folder / "leak.flac", soundfile.read(manifest.parent / tested)[0] / 2, 16_000)
    return folder


@pytest.fixture(scope="module")
def lesson(run, unlabelled, tmp_path_factory):
    """A student, and the recordings that its mixtures were made of."""
    out, heard, read = tmp_path_factory.mktemp("student") / "run", set(), transfer._read
    arguments = ["distill", run.folder, "--out", out, "--unlabelled", unlabelled]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(transfer, "_read", lambda one, clip: heard.add(one.name) or read(one, clip))
        main([*map(str, arguments), *(f"--set={key}={value}" for key, value in QUICK.items())])
    assert not stop.value.code
    return ascnet.Run(out), heard


@pytest.fixture(scope="module")
def student(lesson):
    return lesson[0]


def test_it_learns_and_is_scored_on_its_teachers_tests(student, run):
    assert student.metrics["accuracy"] == 1
    assert student.data.folds[1].test == run.data.folds[1].test
    assert student.data.folds[1].validation == run.data.folds[1].validation
    assert student.metrics["teachers"]["student"]["accuracy"] == run.metrics["accuracy"]
    assert "Its teacher" in (student.folder / "report.html").read_text()
    assert not list(student.folder.glob(".partial*"))


def test_no_mixture_holds_a_test_recording_or_its_copy(lesson, run, unlabelled):
    trained = {run.data.rows[index].name for index in run.data.folds[1].development}
    new = {str(path) for path in unlabelled.glob("*.wav")}
    assert lesson[1] == trained | new
    assert any("leaves out 1 of them" in note for note in lesson[0].data.corpus_notes)


def test_evaluate_knows_the_unlabelled_audio_even_after_a_fusion(
    student, run, unlabelled, cli, tmp_path
):
    (table := tmp_path / "later.csv").write_text(
        "filename,label\n" + "".join(f"{path},low\n" for path in unlabelled.glob("*.wav"))
    )
    assert cli("evaluate", run.folder, "--data", table).status == 0
    assert cli("fuse", run.folder, student.folder, "--out", tmp_path / "fused").status == 0
    for model in (student.folder, tmp_path / "fused"):
        assert "trained on these recordings" in cli("evaluate", model, "--data", table).err


def test_unlabelled_audio_from_a_test_place_is_kept_out(run, own_manifest, tone):
    root, test = own_manifest.parent, np.array(run.data.folds[1].test)
    survey = find_recordings(run, [str(own_manifest)])
    names = ["audio/low/low0/beside.wav", "listed.wav", "audio/high/high5/trains.wav", "other.wav"]
    for seed, name in enumerate(names, 500):
        soundfile.write(root / name, tone("low", seed), 16_000)
    rows = zip([*names, "audio/middle/middle0/0.wav"], ["", "middle1", "", "", ""])
    (root / "more.csv").write_text("filename,group\n" + "".join(f"{n},{g}\n" for n, g in rows))
    found = survey_unlabelled(open_inputs([root / "more.csv"]), survey, 50, "", True)
    assert found.apart_from(test).tolist() == [2, 3]


def test_it_learns_the_teachers_answers_and_not_the_labels(run, cli, tmp_path, monkeypatch):
    def mistaken(teacher, fold):
        def forward(clips):
            outputs = run.model.forward(clips)
            return outputs | {"probabilities": np.roll(outputs["probabilities"], 1, axis=1)}

        return Model(run.model.card, forward)

    monkeypatch.setattr("ascnet.runs.teacher.Teacher.model", mistaken)
    monkeypatch.setattr("ascnet.report.results.is_calibrated", lambda systems: False)
    assert cli("distil", run.folder, "--out", tmp_path / "run", settings=QUICK).status == 0
    assert ascnet.Run(tmp_path / "run").metrics["accuracy"] == 0


def test_the_export_computes_in_8_bits_and_its_printed_score_is_real(
    student, manifest, cli, tmp_path
):
    result = cli("export", student.folder, "--quantise", "--out", small := tmp_path / "a.tflite")
    interpreter = Interpreter(str(small))
    kinds = {one["index"]: one["dtype"] for one in interpreter.get_tensor_details()}
    convolutions = [op for op in interpreter._get_ops_details() if op["op_name"] == "CONV_2D"]
    assert len(convolutions) == 5
    assert {kinds[i] for op in convolutions for i in (*op["inputs"][:2], *op["outputs"])} == {
        np.int8
    }
    cli("evaluate", small, "--data", manifest, "--fold", 1, "--out", tmp_path / "scores")
    scores = json.loads((tmp_path / "scores/metrics.json").read_text())
    assert f"accuracy is {scores['accuracy']:.1%} against 100.0%" in result.out
    assert f"of {scores['recordings']} test recordings" in result.out
    clip = manifest.parent / "audio/low/low0/0.wav"
    assert ascnet.load(small).predict(clip) == pytest.approx(student.model.predict(clip), abs=0.03)


def test_quantising_any_run_prints_the_loss_that_its_file_has(run, cli, tmp_path, monkeypatch):
    def spoiled(model):
        return Model(model.card, lambda clips: {"probabilities": np.eye(3)[[0] * len(clips)]})

    monkeypatch.setattr("ascnet.runs.quantised.quantised", spoiled)
    result = cli("export", run.folder, "--quantise", "--out", tmp_path / "a.tflite")
    assert "a loss of 66.7 points: the class changes for 8 of 12" in result.out


def test_the_same_command_finds_it_finished_and_other_audio_is_other_work(
    student, run, unlabelled, cli
):
    command = ["distil", run.folder, "--out", student.folder]
    assert "already finished" in cli(*command, "--unlabelled", unlabelled, settings=QUICK).err
    assert "holds different work" in cli(*command, settings=QUICK).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fold", "2"], "There is no fold 2"),
        (["--set", "refit=true"], "no refit"),
        (["--set", "clips.length_s=0.5"], "as long as its teacher's"),
        (["--set", "clips.sample_rate_hz=32000"], "no higher rate"),
        (["--set", "members.student.system=logmel-mono-acgan-dcnn"], "cannot be taught"),
        (["--unlabelled", "nowhere.wav"], "nowhere.wav"),
    ],
)
def test_what_cannot_be_taught_is_refused(run, cli, tmp_path, arguments, message):
    result = cli("distil", run.folder, "--out", tmp_path / "run", *arguments)
    assert (result.status, message in result.err, list(tmp_path.iterdir())) == (2, True, [])


def test_moved_recordings_are_found_again_and_changed_ones_named(run, own_manifest, cli, tmp_path):
    teacher = Path(shutil.copytree(run.folder, tmp_path / "teacher"))
    record = json.loads((teacher / "run.json").read_text())
    (teacher / "run.json").write_text(json.dumps(record | {"sources": [str(tmp_path / "gone")]}))
    command = ["distil", teacher, "--out", tmp_path / "student"]
    assert "add --data" in cli(*command).err
    # The run's groups and folds hold, though these folders have none of the manifest's.
    found = find_recordings(ascnet.Run(teacher), [str(own_manifest.parent / "audio")]).corpus
    assert found.side(1, "test").tolist() == run.data.folds[1].test
    soundfile.write(own_manifest.parent / "audio/low/low3/1.wav", np.ones(16_000) / 2, 16_000)
    assert "changed: audio/low/low3/1.wav" in cli(*command, "--data", own_manifest).err


def test_a_run_of_maps_with_only_a_refit_teaches_one(cli, tmp_path):
    random = np.random.default_rng(0)
    for band, label in enumerate(("park", "tram")):
        (folder := tmp_path / "maps" / label / f"{label}-place").mkdir(parents=True)
        for take in range(4):
            np.save(folder / f"{take}.npy", random.normal(4 * np.eye(8)[band], 1, (32, 8)))
    settings = {"training.epochs": 60, "network.dense_units": 16, "split.inner_folds": 0}
    teacher = ascnet.fit(
        tmp_path / "maps",
        system="precomputed-mono-none-texture",
        out=tmp_path / "a",
        refit=True,
        settings=settings,
    )
    result = cli(
        "distil",
        teacher.folder,
        "--out",
        tmp_path / "b",
        "--epochs",
        4,
        settings={"network.filters": 4},
    )
    assert (result.status, "it has no score" in result.out) == (0, True), result.err
    assert ascnet.load(tmp_path / "b").predict(random.normal(4 * np.eye(8)[1], 1, (32, 8)))[1] > 0.6
    result = cli("export", tmp_path / "b", "--quantise", "--out", tmp_path / "b.tflite")
    assert (result.status, "was not measured" in result.out) == (0, True), result.err


def test_a_student_of_steady_maps_exports_in_8_bits(cli, tmp_path):
    """The export's made-up clips change far faster than these, so they leave the ranges."""
    random = np.random.default_rng(0)
    for label, centre in enumerate(random.normal(size=(6, 8))):
        (folder := tmp_path / "maps" / f"scene{label}" / f"place{label}").mkdir(parents=True)
        for take in range(4):
            np.save(folder / f"{take}.npy", random.normal(centre, 0.02, (32, 8)))
    settings = {"training.epochs": 100, "network.filters": 4, "split.inner_folds": 0}
    system = "precomputed-mono-none-student"
    ascnet.fit(tmp_path / "maps", system=system, out=tmp_path / "a", refit=True, settings=settings)
    assert cli("export", tmp_path / "a", "--quantise", "--out", tmp_path / "a.tflite").status == 0
    assert ascnet.load(tmp_path / "a.tflite").predict(np.load(folder / "0.npy")).argmax() == 5


def test_a_transfer_set_pairs_each_map_with_its_own_answer_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "POOL_VALUES", 1)
    monkeypatch.setattr(transfer, "mixture", lambda first, *_: first)

    def forward(clips):
        return {
            "embedding": np.abs(np.fft.rfft(np.stack(clips)[..., 0])).astype("f")
        } | stand_in.forward(clips)

    teacher, origins = Model(stand_in.CARD, forward), []
    for number, (label, weight) in enumerate(zip(teacher.labels, (0.5, 0.25, 0.25))):
        path = tmp_path / f"{label}.wav"
        soundfile.write(path, stand_in.sound((label, 24), rate=16_000), 16_000)
        origins.append(transfer.Origin(Recording(path, label), 12, weight, number))
    clip = ClipFormat(7000, 14_000, 1)  # at a lower rate than the teacher's
    spec = map_spec("logmel", "mono", FeatureSettings(bands=16), clip)
    made = transfer.make_transfer_set(origins, teacher, spec, clip, 96, 0, tmp_path / "maps", "")
    assert (made.answers[:, :3].argmax(1) == made.origins[:, 0]).all()
    hints = made.answers[:, 3:]
    assert np.square(hints).mean() == pytest.approx(1, rel=1e-3)
    assert (
        adjusted_rand_score(KMeans(3, random_state=0).fit_predict(hints), made.origins[:, 0]) == 1
    )
    assert np.bincount(made.origins[:, 0]) == pytest.approx([48, 24, 24], abs=2)
    loudest = made.store.whole(np.arange(len(made.store))).mean(1).argmax(1)[:, 0]
    assert len(set(zip(loudest, made.origins[:, 0]))) == len(set(loudest)) == 3
    assert set(made.origins[made.examples(np.array([0, 2])).clips].ravel()) == {0, 2}


@settings(max_examples=8)
@given(
    form=st.sampled_from(
        [(8000, 1, 0), (48_000, 2, 0), (384_000, 1, 0), (50, 1, 60), (100, 2, 256), (10, 1, 3)]
    ),
    seconds=st.sampled_from([0.2, 1, 10]),
    classes=st.sampled_from([2, 10, 500]),
)
def test_the_preset_fits_the_challenges_limits(form, seconds, classes):
    profile = Profile(*form, (seconds,) * 100)
    resolved = Request(["student"]).resolve(profile)
    clip = clip_format(resolved, profile)
    plan = plan_member(resolved.members["student"], profile, clip)
    shape = (clip.length // plan.spec.hop, clip.bands or plan.spec.bands, clip.channels)
    network = build_network(plan, shape, classes)
    assert network.count_params() <= 120_000
    assert multiply_adds(network, shape[0]) / seconds <= 30e6
