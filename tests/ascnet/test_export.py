import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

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
    ("marker", "absent"), [("saved_model", ["ascnet"]), ("tflite", ["ascnet", "tensorflow"])]
)
def test_the_docs_load_each_export_without_ascnet(marker, absent, exports, run, tone, spawn):
    waveform = tone("low", 1) + tone("middle", 2)
    soundfile.write(exports / "clip.wav", waveform, 16_000, "FLOAT")
    snippets = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/prediction.md").read_text(), re.DOTALL
    )
    (snippet,) = [code for code in snippets if marker in code]
    script = f"import os; os.chdir({str(exports)!r})\n{snippet}\nprint(*map(float, probabilities))"
    out, err = spawn("-c", WITHOUT.format(absent) + script).communicate()
    expected = run.model.predict(waveform, 16_000)
    assert out, err
    assert out.split()[0] == run.model.labels[expected.argmax()]
    assert [float(value) for value in out.split()[-3:]] == pytest.approx(expected, abs=1e-3)


def test_predict_runs_litert_without_tensorflow(exports, manifest, spawn):
    script = WITHOUT.format(["tensorflow", "keras"]) + "from ascnet.cli import main; main()"
    out, err = spawn(
        "-c", script, "predict", exports / "model.tflite", manifest.parent / "audio/low"
    ).communicate()
    assert (out.count(".wav,low,"), err) == (12, "")


def test_every_feature_and_layer_converts_and_quantises(manifest, quick, tone, tmp_path):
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
    run = ascnet.fit(manifest, system=systems, out=tmp_path / "run", settings=settings)
    whole, small = (
        exporting.export(run.folder, tmp_path / f"{q}.tflite", "litert", q) for q in (False, True)
    )
    assert small.size < 0.8 * whole.size
    waveform = tone("low", 1) + tone("middle", 2)
    for name, tolerance in (("False.tflite", 1e-3), ("True.tflite", 0.05)):
        found = ascnet.load(tmp_path / name).predict(waveform, 16_000)
        assert found == pytest.approx(run.model.predict(waveform, 16_000), abs=tolerance)


def test_a_failed_export_leaves_nothing_and_spares_other_files(run, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "TOLERANCE", -1)
    assert cli("export", run.folder, "--out", tmp_path / "a.tflite").status == 2
    assert not list(tmp_path.iterdir())
    for target in (run.folder, run.folder / "metrics.json"):
        assert "not an earlier export" in cli("export", run.folder, "--out", target).err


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
