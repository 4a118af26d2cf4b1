import json

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

import ascnet
from ascnet.config.settings import GanSettings
from ascnet.gans.models import GANS
from ascnet.gans.networks import GanShape
from ascnet.networks.building import seeded
from ascnet.pipelines.batches import Examples
from ascnet.pipelines.features.cache import write_entry
from ascnet.pipelines.features.maps import MapStore
from ascnet.training import gan_scheme as scheme
from ascnet.training.trainer import Trainer

SETTINGS = GanSettings(
    noise_size=6, input_noise=0, scene_weight=0.7, kl_weight=0.3, reconstruction_weight=2
)
RANDOM = np.random.default_rng(0)
LABELS = np.array([0, 2, 1, 2])
ONE_HOT = np.eye(3, dtype="f")[LABELS]


@pytest.mark.parametrize("kind", GANS)
def test_losses_against_the_formulas(kind):
    gan = GANS[kind](GanShape(True, (1, 20, 2)), 3, SETTINGS)
    real, noise = (RANDOM.normal(size=shape).astype("f") for shape in ((4, 1, 20, 2), (2, 4, 1, 6)))

    def generate(z):
        return gan.generator([z, ONE_HOT[:, None]], training=True)

    def judge(maps):
        realness, scenes, hidden = (output.numpy()[:, 0] for output in gan.discriminator(maps))
        return (
            special.expit(realness),
            -special.log_softmax(scenes, 1)[range(4), LABELS].mean(),
            hidden,
        )

    (d_real, real_scene, hidden), (d_fake, fake_scene, _) = judge(real), judge(generate(noise[0]))
    discriminator = (
        -np.log(d_real).mean() - np.log(1 - d_fake).mean() + 0.7 * (real_scene + fake_scene)
    )
    generator = -np.log(d_fake).mean() + 0.7 * fake_scene
    if kind == "cvae":
        mean, log_variance = (output.numpy() for output in gan.encoder(real))
        deviation = np.exp(log_variance / 2)
        generator += 0.3 * np.mean(-np.log(deviation) + (deviation**2 + mean**2) / 2 - 0.5)
        generator += 2 * np.mean((hidden - judge(generate(mean + deviation * noise[1]))[2]) ** 2)
    losses = gan.losses_of(tf.constant(real), tf.constant(ONE_HOT), tf.constant(noise))
    found = float(losses["discriminator_loss"]), float(losses["loss"])
    assert found == pytest.approx((discriminator, generator), rel=1e-4)


@pytest.mark.parametrize("kind", GANS)
@pytest.mark.parametrize("shape", [GanShape(True, (1, 20, 2)), GanShape(False, (32, 20, 2))])
def test_a_step_moves_every_network_and_samples_fill_a_clip(kind, shape):
    gan = GANS[kind](shape, 3, SETTINGS)
    before = [variable.numpy() for variable in gan.trainable_variables]
    for group in gan.groups:
        group.optimiser.learning_rate = 1e-3
    gan.train_step(
        {"maps": RANDOM.normal(size=(4, *shape.crop)).astype("f"), "labels": tf.constant(ONE_HOT)}
    )
    assert all((old != new.numpy()).any() for old, new in zip(before, gan.trainable_variables))
    assert gan.sample(LABELS, 45, RANDOM).shape == (4, 45, 20, 2)


@pytest.mark.parametrize("shape", [GanShape(True, (1, 20, 2)), GanShape(False, (32, 20, 2))])
def test_samples_start_at_their_own_class_on_the_scale_of_real_maps(shape, tmp_path):
    """Each class is 1 above the others in a third of the bands; the noise's deviation is 0.25."""
    random, labels = np.random.default_rng(0), np.arange(60) % 3
    spectra = np.linspace(-30, -10, 40) + (np.arange(40) % 3 == np.arange(3)[:, None])
    spectra = spectra.reshape(3, 1, 20, 2)
    maps = (spectra[labels] + random.normal(0, 0.25, (60, 48, 20, 2))).astype("f")
    store = MapStore([write_entry(tmp_path / "maps", maps)])
    with seeded(0):
        gan = GANS["acgan"](shape, 3, GanSettings())
    gan.adapt(Examples(store, np.arange(60), labels, np.full(60, -1)))
    samples = gan.sample(np.arange(300) % 3, 48, random)
    for label, spectrum in enumerate(spectra):
        np.testing.assert_allclose(samples[label::3].mean((0, 1)), spectrum[0], atol=0.25)
    if shape.frame_wise:  # the convolutional generator starts with almost no noise
        assert samples[::3].std((0, 1)).mean() == pytest.approx(maps.std((0, 1)).mean(), rel=0.3)


def test_the_scheme(manifest, quick, tmp_path, monkeypatch):
    """Round 1 is made to accept and round 2, a tie, to reject."""
    verdicts, to_gans, fits = iter([0.5, 0.6, 0.5, 0.5]), [], []
    generate, fit = scheme.generate, Trainer.fit

    def spying_generate(kind, examples, *rest):
        to_gans.append(set(examples.store.entry_of_clip[examples.clips].tolist()))
        return generate(kind, examples, *rest)

    def spying_fit(trainer, batches, *rest):
        fits.append(batches)
        return fit(trainer, batches, *rest)

    monkeypatch.setattr(scheme, "accuracy", lambda *scores: next(verdicts))
    monkeypatch.setattr(scheme, "generate", spying_generate)
    monkeypatch.setattr(Trainer, "fit", spying_fit)
    systems = ["logmel-mono-acgan-dcnn", "logmel-mono-acgan-city_adversary"]
    run = ascnet.fit(manifest, system=systems, epochs=1, out=tmp_path, settings=quick)

    fold, rows = run.data.folds[1], run.data.rows
    train = set(fold.development) - set(fold.validation)
    first, second = to_gans  # two rounds, shared by both members
    assert first | second == train
    assert not {rows[i].columns["city"] for i in first} & {rows[i].columns["city"] for i in second}
    rounds = [
        json.loads(path.read_text()) for path in sorted(run.gan_folder(1).glob("*/round?.json"))
    ]
    assert [one["accepted"] for one in rounds] == [True, False]
    offered = len(rounds[0]["labels"])
    assert offered == max(3, round(len(first) / 2))

    a, b, *_, member = fits
    assert (a.seed, a.size, a.steps_per_epoch) == (b.seed, b.size, b.steps_per_epoch)
    assert [len(one.examples) for one in fits[:3]] == [
        len(first),
        len(first) + offered,
        len(second),
    ]
    assert len(member.examples) == len(train) + offered
    drawn = member.examples.clips[member.epoch_order(0)[0]]
    assert set(drawn[drawn >= len(rows)]) == set(range(len(rows), len(rows) + offered))
    assert set(member.examples.domains[-offered:]) == {-1}
    assert "A real and a generated map" in (run.folder / "report.html").read_text()


def test_whitening_is_fitted_on_every_position_in_a_clip(tmp_path):
    maps = np.random.default_rng(0).normal(0, 0.01, (20, 59, 8, 1)).astype(np.float32)
    maps[:, -1] -= 5  # a last frame that is mostly padding
    store = MapStore([write_entry(tmp_path / "maps", maps)])
    gan = GANS["cvae"](GanShape(True, (1, 8, 1)), 2, GanSettings())
    gan.adapt(Examples(store, np.arange(20), np.arange(20) % 2, np.full(20, -1)))
    assert np.abs(gan.whiten(maps)).max() < 10
