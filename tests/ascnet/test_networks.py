import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from scipy import fft, signal, special, stats

import ascnet
from ascnet.config.plans import MemberPlan
from ascnet.config.registry import CLASSIFIERS
from ascnet.config.settings import Member
from ascnet.networks.blocks import convolve
from ascnet.networks.building import build_network, multiply_adds
from ascnet.networks.fast import BatchNorm, Dropout
from ascnet.networks.layers import DctFilter, GradientReversal, MeanProbabilities, Windows
from ascnet.networks.optimisers import FusedAdam
from ascnet.networks.texture import BandStatistics

BY_EPOCHS = [n for n, kind in CLASSIFIERS.items() if kind.summary != "yours" and not kind.solved]
# These must reach the same accuracy in the tests of processes, presets and export.
TRAINED_ELSEWHERE = {"dcnn", "city_adversary", "cnn9", "texture", "incepgru_v2", "inceplstm"}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


def member(classifier, **network):
    return Member(system=f"logmel-mono-none-{classifier}", network=network)


def network(classifier, shape, **settings):
    return build_network(MemberPlan(member(classifier, **settings), None), shape, 10)


def shapes(model, kind):
    return [layer.output.shape[1:] for layer in model.layers if isinstance(layer, kind)]


@pytest.fixture(scope="module")
def resnet_folder(tmp_path_factory):
    """A narrow ResNet in timm's layout."""
    weights, folder = {}, tmp_path_factory.mktemp("resnet")
    for convolution, norm, shape in [
        ("conv1", "bn1", (8, 3, 7, 7)),
        *((f"layer1.0.conv{n}", f"layer1.0.bn{n}", (8, 8, 3, 3)) for n in (1, 2)),
        ("layer2.0.conv1", "layer2.0.bn1", (16, 8, 3, 3)),
        ("layer2.0.conv2", "layer2.0.bn2", (16, 16, 3, 3)),
        ("layer2.0.downsample.0", "layer2.0.downsample.1", (16, 8, 1, 1)),
    ]:
        weights[f"{convolution}.weight"] = normal(*shape, seed=len(weights)) / 8
        for part, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{part}"] = np.full(shape[0], value, "f")
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(("frames", "padding"), [(1, "valid"), (2, "valid"), (3, "same")])
def test_a_map_shorter_than_its_kernel_is_padded_apart_to_the_same_values(frames, padding):
    maps, given = normal(1, frames, 5, 1), keras.Input((frames, 5, 1))
    model = keras.Model(given, convolve(given, 1, (3, 3)))
    expected = signal.correlate2d(maps[0, ..., 0], model.get_weights()[0][..., 0, 0], "full")
    np.testing.assert_allclose(model(maps)[0, ..., 0], expected[1:-1, 1:-1], atol=1e-5)
    assert model.layers[-1].padding == padding


def test_dcnn_is_table_2():
    model = network("dcnn", (58, 290, 2))
    assert shapes(model, keras.layers.MaxPooling2D) == [
        (58, 145, 4),
        (58, 71, 8),
        (58, 34, 16),
        (58, 16, 32),
    ]
    assert shapes(model, keras.layers.Concatenate) == [(58, 1092)]
    assert shapes(model, keras.layers.Dense) == [(58, 1024)] * 3 + [(58, 10)]
    convolutions = 3 * (288 * 2 * 4 + 143 * 4 * 8 + 69 * 8 * 16 + 32 * 16 * 32)
    assert multiply_adds(model, 58) == 58 * (convolutions + 1024 * (1092 + 2 * 1024 + 10))


def test_fcnn_is_table_1():
    assert shapes(network("fcnn", (500, 128, 6)), keras.layers.Conv2D) == [
        *[(250, 64, 84)] * 2,
        *[(125, 32, 168)] * 2,
        *[(62, 16, 336)] * 4,
        (29, 6, 768),
        (27, 4, 768),
        (27, 4, 10),
    ]


def test_cnn9_and_the_baseline():
    pools = shapes(network("cnn9", (430, 128, 3)), keras.layers.MaxPooling2D)
    assert pools == [(143, 42, 32), (47, 14, 64), (15, 4, 128), (5, 1, 256)]
    assert shapes(network("baseline", (500, 40, 1)), keras.layers.MaxPooling2D) == [
        (100, 8, 32),
        (1, 2, 64),
    ]


@pytest.mark.parametrize(("name", "across_time"), [("incepgru_v1", False), ("incepgru_v3", True)])
def test_only_v3_convolves_across_frames(name, across_time):
    convolutions = [
        x for x in network(name, (9, 60, 1)).layers if isinstance(x, keras.layers.Conv2D)
    ]
    assert any(layer.kernel_size[0] > 1 for layer in convolutions) == across_time


@pytest.mark.parametrize("name", [name for name in BY_EPOCHS if name not in TRAINED_ELSEWHERE])
def test_every_classifier_learns(name, manifest, quick, resnet_folder, tmp_path):
    settings = quick | {
        "training.epochs": 25,
        "training.batch_size": 12,
        "training.crops_per_clip": 2,
        "network.recurrent_units": 8,
        "network.filters": 8,
        "network.pretrained_from": str(resnet_folder),
    }
    run = ascnet.fit(manifest, system=f"logmel-mono-none-{name}", out=tmp_path, settings=settings)
    assert run.metrics["accuracy"] > 0.8


def test_a_pretrained_network_starts_from_its_weights(resnet_folder):
    model = network("resnet", (32, 32, 2), pretrained_from=str(resnet_folder))
    kernel = next(x for x in model.layers if isinstance(x, keras.layers.Conv2D)).kernel.numpy()
    stored = safetensors.numpy.load_file(resnet_folder / "model.safetensors")["conv1.weight"]
    np.testing.assert_allclose(kernel[:, :, 0], stored.sum(1).T, atol=1e-6)
    assert not kernel[:, :, 1].any()


def test_the_reversed_gradient_has_the_opposite_sign_and_the_given_size():
    x = tf.constant([[1.0, -2.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = GradientReversal()(x, strength=0.1)
        loss = tf.reduce_sum(y**2)
    np.testing.assert_array_equal(y, x)
    np.testing.assert_allclose(tape.gradient(loss, x), [[-0.2, 0.4]], rtol=1e-6)


def test_the_dct_filter_against_scipy():
    layer, logits, gains = DctFilter(), normal(2, 58, 10), normal(58, 10, seed=1)
    np.testing.assert_allclose(layer(logits), logits, atol=1e-5)
    layer.set_weights([gains])
    expected = fft.idct(fft.dct(logits, axis=1, norm="ortho") * gains, axis=1, norm="ortho")
    np.testing.assert_allclose(layer(logits), expected, atol=1e-5)


def test_windows_cover_a_clip_and_their_probabilities_are_averaged():
    windows = Windows(4)(np.arange(20, dtype="f").reshape(2, 10, 1, 1)).numpy()
    assert windows[:, 0, 0, 0].tolist() == [0, 3, 6, 10, 13, 16]
    logits = normal(6, 5, 3)
    expected = special.softmax(logits, axis=-1).reshape(2, 15, 3).mean(1)
    np.testing.assert_allclose(MeanProbabilities(3)(logits), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(64, 16), (8, 30, 50, 3), (8, 7, 32)])
def test_batch_norm_and_its_gradients_against_keras(shape):
    x, slope, results = tf.constant(2 + 3 * normal(*shape)), normal(*shape, seed=1), []
    for layer in (BatchNorm(), keras.layers.BatchNormalization(momentum=0.9)):
        layer.build(shape)
        layer.gamma.assign(normal(shape[-1]))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, training=True)
        results.append(
            [y, *tape.gradient(y, [x, layer.gamma, layer.beta], tf.constant(slope)), layer(x)]
        )
    for ours, theirs in zip(*results):
        np.testing.assert_allclose(ours, theirs, rtol=1e-2, atol=1e-2)


def test_a_model_can_be_fine_tuned_with_frozen_layers(run, tone):
    model = ascnet.load(run.folder).keras_model
    networks = [layer for layer in model.layers if isinstance(layer, keras.Model)]
    norms = [layer for one in networks for layer in one.layers if isinstance(layer, BatchNorm)]
    norms[0].trainable = False
    before = [layer.get_weights() for layer in norms]
    model.compile("adam", "sparse_categorical_crossentropy", jit_compile=False)
    clips = np.stack([tone("low", seed) for seed in range(5)])
    model.fit(clips, np.zeros(5), batch_size=2, verbose=0)  # the last batch is smaller
    kept = [all(map(np.array_equal, old, x.get_weights())) for old, x in zip(before, norms)]
    assert kept == [True] + [False] * (len(norms) - 1)


def test_dropout_keeps_the_mean():
    layer, ones = Dropout(0.3, seed=0), tf.ones((301, 333))
    first, second = (layer(ones, training=True).numpy() for _ in range(2))
    assert (np.mean(first == 0), first.mean()) == pytest.approx((0.3, 1), abs=0.01)
    assert (first != second).any()
    np.testing.assert_array_equal(layer(ones), ones)


def test_adam_against_keras():
    ours, theirs = keras.Variable(normal(5)), keras.Variable(normal(5))
    fused, reference = FusedAdam(0.01, weight_decay=0.1), keras.optimizers.AdamW(0.01, 0.1)
    fused.build([ours])
    for step in range(5):
        fused.apply([tf.constant(normal(5, seed=step))], [ours])
        reference.apply([tf.constant(normal(5, seed=step))], [theirs])
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6)


def test_band_statistics_against_scipy():
    maps = 3 * normal(1, 200, 4, 1)
    bands = maps[0, ..., 0]
    centred = bands - bands.mean(0)
    moments = [
        bands.mean(0),
        centred.max(0),
        centred.min(0),
        np.log(bands.std(0)),
        stats.skew(bands),
    ]
    expected = np.concatenate([*moments, np.diag(np.corrcoef(bands.T), 1)])
    np.testing.assert_allclose(BandStatistics()(maps)[0, : len(expected)], expected, atol=1e-3)
