import dataclasses
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import ascnet
from ascnet.inference import export as exporting

ROOT = Path(__file__).parents[2]
WITHOUT = "import sys; sys.modules.update(dict.fromkeys({}))\n"  # makes importing these fail


@pytest.fixture(scope="module")
def exports(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    exporting.export(run.folder, folder / "saved_model", "savedmodel")
    exporting.export(run.folder, folder / "model.tflite", "litert")
    return folder


@pytest.mark.parametrize(
    ("marker", "absent"), [("saved_model", ["ascnet"]), ("model.tflite", ["ascnet", "tensorflow"])]
)
def test_the_docs_load_each_export_without_ascnet(marker, absent, exports, run, tone, spawn):
    waveform = tone("low", 1) + tone("middle", 2)
    soundfile.write(exports / "clip.wav", waveform, 16_000, "FLOAT")
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)
    (snippet,) = [code for code in snippets if f'"{marker}"' in code]
    script = f"import os; os.chdir({str(exports)!r})\n{snippet}\nprint(*map(float, probabilities))"
    out, err = spawn("-c", WITHOUT.format(absent) + script).communicate()
    expected = run.model.predict(waveform, 16_000)
    assert out, err
    assert out.split()[0] == run.model.labels[expected.argmax()]
    assert [float(value) for value in out.split()[-3:]] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["saved_model", "model.tflite"])
def test_an_export_has_every_output_of_the_model(name, exports, run, tone):
    clips = [tone("low", 1) + tone("middle", 2), tone("high", 3)]
    found, expected = ascnet.load(exports / name).forward(clips), run.model.forward(clips)
    assert found.keys() == expected.keys()
    for output, values in expected.items():
        np.testing.assert_allclose(found[output], values, rtol=1e-3, atol=1e-3, err_msg=output)


def test_predict_runs_litert_without_tensorflow(exports, manifest, without_tensorflow):
    out, err = without_tensorflow(
        "predict", exports / "model.tflite", manifest.parent / "audio/low"
    )
    assert (out.count(".wav,low,"), err) == (12, "")


@pytest.fixture(scope="module")
def varied(manifest, quick, tmp_path_factory):
    """A run with the features and layers that are hardest to export."""
    systems = [
        "hpss-mono-none-texture",
        "spd-mono-none-baseline",
        "scalogram-leftright-none-incepgru_v2",
        "fbank-mono-none-inceplstm",
    ]
    settings = quick | {
        "network.recurrent_units": 8,
        "network.dense_units": 128,
        "features.bands": None,
        "features.average_s": None,
    }
    folder = tmp_path_factory.mktemp("varied") / "run"
    return ascnet.fit(manifest, system=systems, out=folder, settings=settings)


@pytest.mark.parametrize("classifier", ["texture", "incepgru_v2", "inceplstm"])
def test_the_varied_members_learn(classifier, varied):
    (found,) = [one for name, one in varied.metrics["systems"].items() if classifier in name]
    assert found["accuracy"] > 0.8


def stored_graph(folder):
    (stored,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    return stored


def special_needs(folder):
    """The operations in a SavedModel that need XLA, cuDNN, Python or a certain device."""
    stored = stored_graph(folder)
    functions = stored.graph_def.library.function
    nodes = [*stored.graph_def.node, *(node for one in functions for node in one.node_def)]
    return [
        *(one.signature.name for one in functions if "_XlaMustCompile" in one.attr),
        *(node.name for node in nodes if "_XlaMustCompile" in node.attr or "GPU" in node.device),
        *(node.op for node in nodes if re.search("Cudnn|PyFunc|Xla", node.op)),
    ]


@pytest.fixture
def gpu_in_sight(monkeypatch):
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)


def test_a_saved_model_needs_only_a_cpu_wherever_it_was_made(varied, gpu_in_sight, cli, tmp_path):
    signature = tf.TensorSpec((1, *varied.model.card.clip.shape))
    traced = tf.function(ascnet.load(varied.folder).graph).get_concrete_function(signature)
    assert "CudnnRNNV3" in {operation.type for operation in traced.graph.get_operations()}
    result = cli("export", varied.folder, "--out", tmp_path / "saved")
    assert result.status == 0, result.err
    assert special_needs(tmp_path / "saved") == []


def test_a_saved_models_filters_are_constants(exports):
    functions = stored_graph(exports / "saved_model").graph_def.library.function
    operations = [{node.op for node in one.node_def} for one in functions]
    assert ["ReadVariableOp" in own for own in operations if "Conv2D" in own] == [False]


def test_a_model_that_was_stored_in_format_1_exports_plainly(cli, tmp_path):
    for name in ("format1.zip", "format1-saved-model.zip"):
        shutil.unpack_archive(Path(__file__).with_name(name), tmp_path)
    assert special_needs(tmp_path / "saved_model")
    assert cli("export", tmp_path / "run", "--out", tmp_path / "saved_model").status == 0
    assert special_needs(tmp_path / "saved_model") == []


def test_a_saved_model_runs_in_a_session_as_a_server_runs_it(exports, run, tone):
    assert special_needs(exports / "saved_model") == []
    clips = [tone("low", 1) + tone("middle", 2), tone("high", 3)]
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        stored = tf.compat.v1.saved_model.load(session, ["serve"], str(exports / "saved_model"))
        signature = stored.signature_def["serving_default"]
        found = session.run(
            signature.outputs["probabilities"].name, {signature.inputs["waveform"].name: clips}
        )
    assert set(signature.outputs) == set(run.model.graph.output)
    np.testing.assert_allclose(found, [run.model.predict(c, 16_000) for c in clips], atol=1e-3)


def test_every_feature_and_layer_converts_and_quantises(varied, tone, tmp_path, request):
    waveform = tone("low", 1) + tone("middle", 2)
    expected = varied.model.predict(waveform, 16_000)
    request.getfixturevalue("gpu_in_sight")
    whole, small = (
        exporting.export(varied.folder, tmp_path / f"{q}.tflite", "litert", q)
        for q in (False, True)
    )
    assert small.size < 0.8 * whole.size
    for name, tolerance in (("False.tflite", 1e-3), ("True.tflite", 0.05)):
        found = ascnet.load(tmp_path / name).predict(waveform, 16_000)
        assert found == pytest.approx(expected, abs=tolerance)


def test_a_failed_export_leaves_nothing_and_spares_other_files(run, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "TOLERANCE", -1)
    assert cli("export", run.folder, "--out", tmp_path / "a.tflite").status == 2
    assert not list(tmp_path.iterdir())
    for target in (run.folder, run.folder / "metrics.json"):
        result = cli("export", run.folder, "--format", "savedmodel", "--out", target)
        assert "not an earlier export" in result.err


def test_the_check_counts_what_changes_in_real_recordings(
    run, own_manifest, cli, tmp_path, monkeypatch
):
    def load_with_a_fault(path):
        """It answers the second class for the first, except in the made-up clips."""
        model = ascnet.load(path)

        def forward(clips):
            outputs = model.forward(clips)
            if np.std(clips) > 0.05:
                outputs["probabilities"] = outputs["probabilities"][:, [1, 0, 2]]
            return outputs

        return dataclasses.replace(model, forward=forward)

    monkeypatch.setattr("ascnet.inference.export_check.load", load_with_a_fault)
    folder, out = own_manifest.parent / "audio", tmp_path / "a.tflite"
    command = ["export", run.folder, "--quantise", "--out", out, "--check-on", folder]
    assert (cli(*command).status, out.exists()) == (2, False)
    monkeypatch.setattr(exporting, "QUANTISED_TOLERANCE", 1)
    (folder / "middle/middle0/0.wav").write_text("not audio")
    result = cli(*command)
    assert (result.status, "middle0/0.wav" in result.err) == (1, True)
    assert "changed for 24 of 35 recordings" in result.out


def test_another_makers_model_is_kept(run, cli, tmp_path):
    (theirs := tmp_path / "yamnet.tflite").write_bytes(b"\x1c\0\0\0TFL3")
    with zipfile.ZipFile(theirs, "a") as appended:
        appended.writestr("labels.txt", "Speech")
    before = theirs.read_bytes()
    assert "not an earlier export" in cli("export", run.folder, "--out", theirs).err
    assert theirs.read_bytes() == before


def test_a_damaged_export_is_named(exports, tmp_path):
    path = Path(shutil.copy(exports / "model.tflite", tmp_path))
    path.write_bytes(path.read_bytes()[:900] + b"damage" + path.read_bytes()[906:])
    with pytest.raises(ascnet.InputError, match="damaged"):
        ascnet.load(path)


def test_a_plugins_parts_work_wherever_ours_do(manifest, quick, cli, spawn, tmp_path):
    plugin, settings = ROOT / "examples/my_parts.py", {"training.learning_rate": 0.03}
    options = ["--data", manifest, "--system", "spectrum-mono-mixup-linear", "--epochs", 20]
    assert (
        cli(
            "train", *options, "--plugin", plugin, "--out", tmp_path / "run", settings=settings
        ).status
        == 0
    )
    assert ascnet.Run(tmp_path / "run").metrics["accuracy"] == pytest.approx(1)
    assert cli("export", tmp_path / "run", "--out", tmp_path / "a.tflite").status == 0
    _, err = spawn("-m", "ascnet", "predict", tmp_path / "run", manifest).communicate()
    assert "needs --plugin" in err


def test_a_saved_model_matches_on_real_clips(real_data, tmp_path):
    corpus = real_data / "tau2019-sample"
    run = ascnet.fit(corpus, system="scalogram-avediff-none-dcnn", epochs=3, out=tmp_path / "run")
    exporting.export(run.folder, tmp_path / "saved", "savedmodel")
    saved = ascnet.load(tmp_path / "saved")
    for path in sorted(corpus.glob("audio/*.wav"))[::6]:
        np.testing.assert_allclose(
            *(model.predict(*soundfile.read(path)) for model in (saved, run.model)), atol=1e-3
        )


def test_a_pretrained_model_exports_plainly_and_in_8_bits(real_data, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(real_data / "weights/mn04_as.pt"))
    header, *rows = (real_data / "esc10.csv").read_text().splitlines()
    manifest = tmp_path / "some.csv"
    manifest.write_text("\n".join([header, *(f"{real_data}/{row}" for row in rows[::8])]))
    run = ascnet.fit(manifest, system="pretrained", out=tmp_path / "run")
    exporting.export(run.folder, tmp_path / "saved", "savedmodel")
    assert special_needs(tmp_path / "saved") == []
    assert exporting.export(run.folder, tmp_path / "a.tflite", "litert", True).size < 2.5e6
    paths = [real_data / row.split(",")[0] for row in rows[4::16]]
    expected = np.array([run.model.predict(path) for path in paths])
    for name, tolerance in (("saved", 1e-3), ("a.tflite", 0.1)):
        found = list(map(ascnet.load(tmp_path / name).predict, paths))
        np.testing.assert_allclose(found, expected, atol=tolerance)
