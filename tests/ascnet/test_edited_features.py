import json
import zipfile

import numpy as np
import pytest

from ascnet.pipelines.features.catalogue import FEATURES

PLUGIN = """
import tensorflow as tf
import ascnet

@ascnet.register_feature("edited")
def edited(waveforms, sample_rate):
    spectra = tf.signal.stft(tf.transpose(waveforms, [0, 2, 1]), 32, 400)
    return tf.transpose(tf.math.log(tf.abs(spectra) + 1e-5), [0, 2, 3, 1]) * {factor}
"""


@pytest.fixture
def plugin(tmp_path):
    def write(factor):
        path = tmp_path / f"plugin{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text(PLUGIN.format(factor=factor))
        return ["--plugin", path]

    yield write
    FEATURES.pop("edited")


def as_0_1_1_saved_it(model, path):
    """With the hash of the probe's bytes alone."""
    with zipfile.ZipFile(model) as source, zipfile.ZipFile(path, "w") as old:
        for name in source.namelist():
            content = source.read(name)
            if name == "config.json":
                drop = lambda fields: {k: v for k, v in fields.items() if k != "sketch"}  # noqa: E731
                content = json.dumps(json.loads(content, object_hook=drop))
            old.writestr(name, content)
    return path


def test_an_edited_feature_is_refused_but_rounding_is_not(manifest, cli, plugin, tmp_path):
    run, recording = tmp_path / "run", manifest.parent / "audio/low/low0/0.wav"
    options = ["--data", manifest, "--system", "edited-mono-none-texture", "--epochs", 1]
    assert cli("train", *options, *plugin(1), "--out", run).status == 0
    old = as_0_1_1_saved_it(run / "model.keras", tmp_path / "old.keras")
    assert cli("predict", old, recording, *plugin(1)).status == 0
    assert cli("predict", run, recording, *plugin(1 + 4 * np.finfo("f").eps)).status == 0
    for command in (
        ["predict", run, recording],
        ["predict", old, recording],
        ["export", run, "--out", tmp_path / "saved"],
    ):
        result = cli(*command, *plugin(1.01))
        assert (result.status, result.out) == (2, "")
        assert "no longer gives the values" in result.err
