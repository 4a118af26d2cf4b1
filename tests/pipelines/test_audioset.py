import keras
import numpy as np
import pytest
import soxr
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from scipy import signal, special

from ascnet import InputError
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.features.audioset import backbone_map, mel_power
from ascnet.pipelines.features.audioset_blocks import blocks_of, degraded
from ascnet.pipelines.features.backbone import build_backbone, set_weights
from ascnet.pipelines.features.catalogue import FeatureSettings, map_spec
from ascnet.pipelines.features.chunks import portable_graph
from ascnet.pipelines.features.layers import FeatureMap
from ascnet.pipelines.features.weights import load_weights
from tests.checkpoints import random_tensors, write_checkpoint

RATE = 32_000


@pytest.fixture(autouse=True)
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(write_checkpoint(tmp_path / "weights.pt")))
    return tmp_path / "weights.pt"


def sound(samples=RATE, seed=0):
    swell = 1.1 + np.sin(np.arange(samples) / 3000)[:, None]
    return (swell * np.random.default_rng(seed).normal(0, 0.05, (samples, 2))).astype("f")


def spec_of(channels="avediff", samples=RATE):
    return map_spec("audioset", channels, FeatureSettings(), ClipFormat(RATE, samples, 2))


def blocks(spec, *clips):
    values = FeatureMap(spec.model_dump())(np.stack(clips)).numpy()
    assert values.shape == (len(clips), 1, list(blocks_of(spec).values())[-1].stop, 1)
    return {name: values[:, 0, block, 0] for name, block in blocks_of(spec).items()}


def run_backbone(maps):
    backbone = build_backbone(load_weights().widths)
    set_weights(backbone, load_weights())
    return {name: values[0] for name, values in backbone(maps).items()}


def by_the_formula(mono):
    """Mel power, (frames, bands)."""
    emphasised = np.pad(signal.lfilter([1, -0.97], 1, mono)[1:], 512, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, 1024)[::320]
    power = np.abs(np.fft.rfft(frames * np.pad(np.hanning(800), 112))) ** 2
    mels = 1127 * np.log(1 + np.arange(513) * RATE / 1024 / 700)
    edges = np.linspace(0, 1127 * np.log(1 + 15_000 / 700), 130)
    return power @ np.array([np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(128)]).T


def in_numpy(tensors, x):
    """The makers' network on (1, bands, frames), with batch norm unfolded."""

    def swish(x):
        return x * np.clip(x + 3, 0, 6) / 6

    def linear(name, x):
        return tensors[f"{name}.weight"] @ x + tensors[f"{name}.bias"]

    def convolution(name, x, stride=1):
        kernel = tensors[f"{name}.0.weight"]
        half = kernel.shape[-1] // 2
        padded = np.pad(x, [(0, 0), (half, half), (half, half)])
        patches = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[2:], (1, 2))
        rule = "oihw,ibfhw->obf" if kernel.shape[1] == len(x) else "oihw,obfhw->obf"
        x = np.einsum(rule, kernel, patches[:, ::stride, ::stride])
        norm = {k.rpartition(".")[2]: v[..., None, None] for k, v in under(f"{name}.1.").items()}
        unit = (x - norm["running_mean"]) / np.sqrt(norm["running_var"] + 1e-3)
        return unit * norm["weight"] + norm["bias"]

    def under(prefix):
        return {name: values for name, values in tensors.items() if name.startswith(prefix)}

    x = swish(convolution("features.0", x, 2))
    for n in range(1, 16):
        *stages, last = sorted(
            {name[: name.index("block.") + 7] for name in under(f"features.{n}.")}
        )
        y, stride = x, 2 if n in (2, 4, 7, 13) else 1
        for stage in stages:
            if under(gate := f"{stage}.conc_se_layers.0"):
                squeezed = np.maximum(linear(f"{gate}.fc1", y.mean((1, 2))), 0)
                y = y * special.expit(linear(f"{gate}.fc2", squeezed))[:, None, None]
            else:
                y = convolution(
                    stage, y, stride if tensors[f"{stage}.0.weight"].shape[3] > 1 else 1
                )
                y = np.maximum(y, 0) if n <= 6 else swish(y)
        y = convolution(last, y)
        x = x + y if x.shape == y.shape else y
    embedding = swish(convolution("features.16", x)).mean((1, 2))
    hidden = swish(linear("classifier.2", embedding))
    return {"embedding": embedding, "hidden": hidden, "logits": linear("classifier.5", hidden)}


def test_the_reference_values(real_data, monkeypatch):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(real_data / "weights/mn04_as.pt"))
    reference = np.load(real_data / "weights/mn04_reference.npz")
    maps = backbone_map(mel_power(tf.constant(reference["waveform"][None, :, None]), "mono"))
    maps = maps[:, 0, ..., None]
    found = run_backbone(maps) | {"map": maps[0, ..., 0]}
    for name in ("map", "embedding", "hidden", "logits"):
        np.testing.assert_allclose(found[name], reference[name], atol=1e-3)


@pytest.mark.parametrize("samples", [3200, 3201, 33_333])
def test_the_front_end_follows_the_formula(samples):
    left, right = sound(samples).T
    expected = np.stack([by_the_formula(x / 2) for x in (left + right, left - right)])
    found = mel_power(tf.constant(sound(samples)[None]), "avediff")[0]
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-7)


def test_a_mono_clip_among_stereo_ones_has_a_middle_and_no_side():
    stereo = sound(3200)
    found = mel_power(tf.constant(np.stack([stereo[:, [0, 0]], stereo])), "avediff").numpy()
    np.testing.assert_allclose(found[0, 0], by_the_formula(stereo[:, 0]), rtol=2e-3, atol=1e-7)
    assert (found[0, 1].any(), found[1, 1].all()) == (False, True)


def test_a_checkpoint_of_another_width_gives_the_makers_values(checkpoint):
    write_checkpoint(checkpoint, width=0.25, device="cuda:0")
    maps = np.random.default_rng(0).normal(size=(75, 128)).astype("f")
    found = run_backbone(maps[None, ..., None])
    for name, expected in in_numpy(random_tensors(0.25), maps.T[None]).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-4)


def test_tensors_that_do_not_fit_together_are_refused(checkpoint):
    tensors = random_tensors()
    write_checkpoint(checkpoint, tensors=tensors | {"classifier.2.weight": np.ones((128, 5))})
    with pytest.raises(InputError, match="does not fit the backbone"):
        FeatureMap(spec_of().model_dump())


def test_each_block_is_where_its_slice_says():
    found = blocks(spec_of(), sound())
    middle, side = (by_the_formula(sound() @ [0.5, sign / 2]) for sign in (1, -1))
    gain = 0.3 / middle[:, :73].mean()  # the bands below 3.5 kHz
    outputs = run_backbone(((np.log(gain * middle + 1e-5) + 4.5) / 5)[None, ..., None])
    for name in ("embedding", "hidden", "inner"):
        np.testing.assert_allclose(found[name][0], outputs[name], rtol=1e-3, atol=1e-3)

    def coarse(power, bands):
        return gain * power[2:-2].reshape(48, 2, bands, -1).mean((1, 3))

    levels = np.log(coarse(middle, 64) + 1e-5)
    image = np.log(coarse(side, 16) / (coarse(middle, 16) + 1e-5) + 1e-3)
    np.testing.assert_allclose(found["statistics"][0, :64], levels.mean(0), atol=1e-3)
    np.testing.assert_allclose(found["stereo"][0, :16], image.mean(0), atol=1e-3)


@pytest.mark.parametrize("samples", [3200, RATE])
def test_gain_and_the_rest_of_a_batch_change_nothing_and_silence_is_finite(samples):
    clip, spec = sound(samples), spec_of(samples=samples)
    alone = blocks(spec, clip)
    for name, values in blocks(spec, 0 * clip, clip / 16, clip * 100).items():
        assert np.isfinite(values).all()
        np.testing.assert_allclose(values[1:], alone[name].repeat(2, 0), atol=2e-3)


def test_a_long_clip_is_the_mean_of_its_windows():
    first, second = sound(6 * RATE), sound(6 * RATE, seed=1)[::-1]
    whole = blocks(spec_of("mono", 12 * RATE), np.concatenate([first, second]))
    for name, halves in blocks(spec_of("mono", 6 * RATE), first, second).items():
        assert np.abs(whole[name] - halves.mean(0)).mean() < 0.2 * np.abs(np.ptp(halves, 0)).mean()


def test_the_degraded_feature_is_nearly_that_of_a_mono_copy_at_8_khz():
    copy = soxr.resample(soxr.resample(sound().mean(1), RATE, 8000), 8000, RATE)
    real = blocks(spec_of(), sound(), np.c_[copy, copy])
    for name, made in blocks(degraded(spec_of()), sound()).items():
        from_original, from_copy = np.abs(real[name] - made).mean(axis=1)
        assert from_copy < 0.25 * from_original


@pytest.mark.parametrize(
    ("channels", "settings", "rate", "message"),
    [
        ("leftright", {}, RATE, "mono or avediff"),
        ("mono", {"bands": 64}, RATE, "features.bands does not apply"),
        ("mono", {}, 16_000, "clips.sample_rate_hz=32000"),
    ],
)
def test_requests_that_the_backbone_cannot_meet(channels, settings, rate, message):
    with pytest.raises(InputError, match=message):
        map_spec("audioset", channels, FeatureSettings(**settings), ClipFormat(rate, rate, 2))


def test_saved_models_and_exports_carry_the_weights(checkpoint, tmp_path):
    clips, clip = keras.Input((RATE, 2)), sound()[None]
    made = keras.Model(clips, FeatureMap(spec_of().model_dump())(clips))
    expected = made(clip)
    made.save(tmp_path / "model.keras")
    checkpoint.unlink()
    model = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(model(clip), expected)

    module = tf.Module()
    module.weights = [variable.value for variable in model.weights]
    module.serve = tf.function(model, input_signature=[tf.TensorSpec((None, RATE, 2))])
    tf.saved_model.save(module, str(tmp_path / "saved"))
    assert b"PyFunc" not in (tmp_path / "saved/saved_model.pb").read_bytes()
    saved = tf.saved_model.load(str(tmp_path / "saved"))
    np.testing.assert_allclose(saved.serve(clip), expected, atol=1e-3)

    with portable_graph():
        function = tf.function(model).get_concrete_function(tf.TensorSpec(clip.shape))
    program = tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert()
    interpreter = Interpreter(model_content=program)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], clip)
    interpreter.invoke()
    found = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(found, expected, atol=1e-3)
