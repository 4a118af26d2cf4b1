from dataclasses import replace

import librosa
import numpy as np
import pytest
import tensorflow as tf

from ascnet.pipelines.augmentation import Augmenter
from ascnet.pipelines.augmentation_settings import AugmentationSettings
from ascnet.pipelines.batches import Batches, Examples
from ascnet.pipelines.features import cache
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.layers import Deltas
from ascnet.pipelines.features.maps import MapStore

SPEC = MapSpec(transform="mel", channels="avediff", rate_hz=32_000, bands=40, range_db=60)
MAPS = np.random.default_rng(0).normal(size=(64, 50, 40, 2)).astype("f")
PARTNERS = np.roll(MAPS, 1, axis=0)


@pytest.fixture
def batches(tmp_path):
    store, numbers = MapStore([cache.write_entry(tmp_path / "maps", MAPS)]), np.arange(64)
    return Batches(
        Examples(store, numbers, numbers, numbers % 3 - 1), 64, 16, 50, 4, seed=1, domains=2
    )


def take(dataset, count):
    return list(dataset.take(count).as_numpy_iterator())


def augmented(name, spec=SPEC, **settings):
    batch = {"maps": tf.constant(MAPS), "labels": tf.eye(64), "domains": tf.zeros((64, 1))}
    result = Augmenter((name,), AugmentationSettings(**settings), spec)(batch, tf.constant([1, 2]))
    return result["maps"].numpy(), result["labels"].numpy()


def test_an_epoch_has_each_clip_once_with_its_label_and_domain(batches):
    steps = take(batches.dataset(), 8)
    order = np.concatenate([batch["labels"].argmax(1) for batch in steps])
    assert sorted(order[:64]) == sorted(order[64:]) == list(range(64))
    assert order[:64].tolist() != order[64:].tolist()
    np.testing.assert_array_equal(steps[0]["maps"], MAPS[order[:16]])
    np.testing.assert_array_equal(steps[0]["domains"].sum(1), order[:16] % 3 > 0)


def test_a_rare_class_is_drawn_as_often_as_a_common_one(batches):
    skewed = replace(
        batches, examples=replace(batches.examples, labels=(np.arange(64) > 0).astype(int))
    )
    assert np.sum(skewed.epoch_order(0)[0] == 0) == 32


def test_batches_resume_exactly(batches):
    batches = replace(
        batches, frames=9, augmenter=Augmenter(("mixup",), AugmentationSettings(), SPEC)
    )
    np.testing.assert_array_equal(
        take(batches.dataset(), 6)[5]["maps"], take(batches.dataset(5), 1)[0]["maps"]
    )


def test_replicas_share_out_a_batch(batches):
    (whole,) = take(batches.dataset(), 1)
    for replica in range(2):
        (own,) = take(batches.dataset(0, 2, range(replica, replica + 1)), 1)
        np.testing.assert_array_equal(own["maps"], whole["maps"][replica::2])


def test_a_crop_has_the_deltas_it_has_within_its_clip(batches):
    batches = replace(batches, frames=1, deltas=True)
    clips, starts = (values[0] for values in batches.epoch_order(0))
    expected = Deltas()(MAPS).numpy()[clips, starts]
    np.testing.assert_allclose(take(batches.dataset(), 1)[0]["maps"][:, 0], expected, atol=1e-5)


def test_mixup_mixes_maps_and_labels_alike():
    maps, labels = augmented("mixup", mixup_alpha=0.2)
    np.testing.assert_allclose(maps, np.tensordot(labels, MAPS, 1), atol=1e-5)
    assert np.diag(labels).var() == pytest.approx(1 / (4 * (2 * 0.2 + 1)), rel=0.25)


@pytest.mark.parametrize("name", ["mixmask", "specaugment"])
def test_masks_change_one_narrow_band_of_each_axis(name):
    maps, labels = augmented(name)
    changed = (maps != MAPS)[..., 0]
    in_time, in_frequency = changed.all(2), changed.all(1)
    np.testing.assert_array_equal(changed, in_time[:, :, None] | in_frequency[:, None])
    assert (in_time.sum(1).max(), in_frequency.sum(1).max()) == (5, 4)
    filling = (MAPS + PARTNERS) / 2 if name == "mixmask" else MAPS.mean((0, 1)) + 0 * MAPS
    np.testing.assert_allclose(maps[changed], filling[changed], atol=1e-5)
    np.testing.assert_array_equal(labels, np.eye(64))


def test_mixstyle_mixes_band_statistics_and_keeps_the_rest():
    maps, _ = augmented("mixstyle", mixstyle_probability=1, mixstyle_alpha=1e6)  # shares of a half
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(
            statistic(maps, 1), (statistic(MAPS, 1) + statistic(PARTNERS, 1)) / 2, atol=2e-3
        )
    assert np.corrcoef(maps[3, :, 5, 0], MAPS[3, :, 5, 0])[0, 1] == pytest.approx(1)


def test_roll_wraps_each_clip_by_its_own_amount():
    maps, _ = augmented("roll")
    shifts = [np.flatnonzero(new[:, 0, 0] == old[0, 0, 0])[0] for new, old in zip(maps, MAPS)]
    np.testing.assert_array_equal(maps, [np.roll(old, n, 0) for old, n in zip(MAPS, shifts)])
    assert len(set(shifts)) > 20


def test_vary_shifts_bands():
    maps, _ = augmented("vary", colour_db=0, shift_fraction=0.05)
    shifts = [
        [s for s in range(-2, 3) if np.allclose(new[:, 9], old[:, 9 + s])]
        for new, old in zip(maps, MAPS)
    ]
    assert {shift for (shift,) in shifts} == {-2, -1, 0, 1, 2}


def test_degrade_silences_upper_bands_and_the_difference_channel():
    silent = np.isclose(augmented("degrade")[0], np.log(1e-6)).all(1)
    assert not silent[:, :20, 0].any()
    assert 5 < silent[:, -1, 0].sum() < 35
    assert 10 < silent[:, :, 1].all(1).sum() < 35


@pytest.mark.parametrize(
    ("rate_hz", "lowest_hz"), [(32_000, 3600), (96_000, 3600), (192_000, 48_000), (384_000, 96_000)]
)
def test_degrade_takes_only_the_top_octave_from_ultrasound(rate_hz, lowest_hz):
    spec = SPEC.model_copy(update={"rate_hz": rate_hz})
    maps, _ = augmented("degrade", spec, low_pass_probability=1)
    ever_lost = np.isclose(maps[..., 0], np.log(1e-6)).all(1).any(0)
    centres_hz = librosa.mel_frequencies(42, fmax=rate_hz / 2)[1:-1]
    assert lowest_hz < centres_hz[ever_lost].min() < 1.25 * lowest_hz
