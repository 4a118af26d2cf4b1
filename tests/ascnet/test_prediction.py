import csv
import io
import json
import warnings
from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile
import soxr

import ascnet
from ascnet.pipelines.support.spreadsheets import write_rows


def rows_of(text, **options):
    return list(csv.DictReader(io.StringIO(text), **options))


def test_predict_and_evaluate_give_what_train_reported(run, manifest, cli, tmp_path):
    predicted = {row["filename"]: row for row in rows_of(cli("predict", run.folder, manifest).out)}
    for stored in rows_of((run.folder / "predictions.csv").read_text()):
        ours, labels = predicted[stored["filename"]], run.model.labels
        assert [float(ours[c]) for c in labels] == pytest.approx(
            [float(stored[c]) for c in labels],
            abs=3e-3,  # the cache rounds log power
        )
    result = cli("evaluate", run.folder, "--data", manifest, "--out", tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert "Left out 24 recordings" in result.err
    assert (metrics["accuracy"], metrics["recordings"]) == (run.metrics["accuracy"], 12)
    assert cli("evaluate", run.folder, "--data", manifest, "--out", run.folder).status == 2


def test_a_bad_file_is_skipped_and_the_rest_finish(run, own_manifest, cli):
    folder = own_manifest.parent / "audio" / "low"
    (folder / "low0" / "bad.wav").write_text("not audio")
    result = cli("predict", run.folder, folder, folder / "gone.wav")
    assert result.status == 1
    assert [row["label"] for row in rows_of(result.out)] == ["low"] * 12
    assert all(
        name in result.err for name in ("bad.wav: it is not audio", "gone.wav: no such file")
    )
    nothing = cli("predict", run.folder, folder / "gone.wav")
    assert (nothing.status, nothing.out) == (2, "")
    assert cli("predict", run.folder, own_manifest, "--out", own_manifest).status == 2


def test_formats(run, manifest, cli):
    def output(form, *more):
        return cli(
            "predict", run.folder, manifest.parent / "audio/low/low0", "--format", form, *more
        ).out

    assert output("dcase2019") == "0.wav\tlow\n1.wav\tlow\n"
    assert output("kaggle") == "Id,Scene_label\n0,low\n1,low\n"
    assert output("dcase2020").startswith(
        "filename\tscene_label\thigh\tlow\tmiddle\n0.wav\tlow\t0."
    )
    first = json.loads(output("json", "--min-confidence", 1))[0]
    assert (first["label"], sum(first["probabilities"].values())) == ("unknown", pytest.approx(1))


def test_accuracy_agrees_with_sed_eval(manifest, quick, cli, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        import sed_eval
    weak = quick | {"training.learning_rate": 1e-4}
    run = ascnet.fit(
        manifest, system="logmel-mono-none-dcnn", epochs=1, out=tmp_path / "run", settings=weak
    )
    cli("predict", run.folder, manifest, "--format", "dcase2019", "--out", tmp_path / "out.txt")
    truth = {run.data.rows[i].name: run.data.rows[i].label for i in run.data.folds[1].test}
    estimates = [
        item
        for item in sed_eval.io.load_scene_list(str(tmp_path / "out.txt"))
        if item["filename"] in truth
    ]
    scorer = sed_eval.scene.SceneClassificationMetrics(run.model.labels)
    scorer.evaluate(
        [{"filename": name, "scene_label": label} for name, label in truth.items()], estimates
    )
    assert scorer.results_class_wise_average_metrics()["accuracy"]["accuracy"] == pytest.approx(
        run.metrics["accuracy"]
    )
    assert 0 < run.metrics["accuracy"] < 1


def test_a_timeline_finds_the_scenes_and_streams_what_memory_gives(run, tone, cli, tmp_path):
    scenes = [("low", 20.4), ("high", 9.3), ("middle", 7.4)]
    waveform = soxr.resample(
        np.concatenate([tone(label, 200, s) for label, s in scenes]), 16_000, 44_100
    )
    soundfile.write(tmp_path / "long.wav", waveform, 44_100, "FLOAT")
    command = ["predict", run.folder, tmp_path / "long.wav"]
    found = rows_of(cli(*command, "--timeline", "--plot", tmp_path / "a.png").out)
    assert [row["label"] for row in found] == ["low", "high", "middle"]
    assert [float(row["end"]) for row in found] == pytest.approx([20.4, 29.7, 37.1], abs=1)
    assert cli(*command, "--format", "audacity").out.endswith("\t37.100000\tmiddle\n")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    (streamed,) = json.loads(cli(*command, "--format", "json").out)
    assert list(streamed["probabilities"].values()) == pytest.approx(
        run.model.predict(waveform, 44_100), abs=1e-6
    )


def test_a_reports_system_says_when_a_file_lacks_what_it_relies_on(run, tone, cli, tmp_path):
    with pytest.warns(UserWarning, match="upper bands"):
        run.model.predict(tone("low", 0, rate=8000), 8000)
    with warnings.catch_warnings(action="error"):
        run.model.predict(tone("low", 0), 16_000)
    soundfile.write(tmp_path / "a.wav", tone("low", 0)[:, [0, 0]], 16_000)
    assert "it is mono" in cli("predict", run.folder, tmp_path / "a.wav").err


def test_only_formulas_are_escaped():
    write_rows([["=1+1", "@sum(a)", "-a1", "+x", "-5", "-", "a=b", -0.5]], out := io.StringIO())
    assert out.getvalue() == "'=1+1,'@sum(a),'-a1,'+x,-5,-,a=b,-0.5\n"


def test_labels_stay_text_in_the_report(own_manifest, quick, tmp_path):
    own_manifest.write_text(
        own_manifest.read_text().replace(",low,", ",<script>$x^$,").replace("oslo", "<img>")
    )
    run = ascnet.fit(
        own_manifest, system="logmel-mono-none-dcnn", out=tmp_path / "run", settings=quick
    )
    page = (run.folder / "report.html").read_text()
    assert "&lt;script&gt;$x^$" in page
    assert not any(text in page for text in ("<script>", "<img>", "http:", "https:"))
    assert f"{100 * run.metrics['accuracy']:.1f} %" in page


def test_loading_never_runs_code(tmp_path):
    marker = str(tmp_path / "ran")
    layer = keras.layers.Lambda(lambda x, marker=marker: (open(marker, "w").close(), x)[1])
    keras.Sequential([keras.Input((1,)), layer]).save(tmp_path / "model.keras")
    Path(marker).unlink()
    with pytest.raises(ascnet.InputError, match="cannot be loaded"):
        ascnet.load(tmp_path)
    assert not Path(marker).exists()
