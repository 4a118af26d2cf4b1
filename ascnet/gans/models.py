"""ACGAN (IOA equations 1 to 3) and CVAE/ACGAN (4 to 6). Every term is a mean."""

import math

import keras
import numpy as np
import tensorflow as tf

from ascnet.config.settings import GanSettings
from ascnet.gans import networks
from ascnet.gans.whitening import Whiten
from ascnet.networks.layers import cross_entropy
from ascnet.networks.optimisers import ParameterGroup, descend
from ascnet.pipelines.augmentation import Batch
from ascnet.pipelines.batches import Examples

CLIP_SHARE = 0.5  # of a sample's noise variance is held for the whole clip, so its frames cohere
GENERATOR_RATE = 0.04  # of the discriminator's learning rate, so that it stays ahead
ADAPTING_CLIPS, ADAPTING_FRAMES = 1024, 24
Losses = dict[str, tf.Tensor]


def real_fake_loss(real_logits: tf.Tensor, fake_logits: tf.Tensor) -> tf.Tensor:
    """-log D(x) - log(1 - D(G(y, z)))."""
    return fooling_loss(real_logits) + fooling_loss(-fake_logits)


def fooling_loss(fake_logits: tf.Tensor) -> tf.Tensor:
    """-log D(G(y, z))."""
    return tf.reduce_mean(tf.nn.softplus(-fake_logits))


def kl_loss(mean: tf.Tensor, log_variance: tf.Tensor) -> tf.Tensor:
    """KL(N(mean, variance) || N(0, I))."""
    return tf.reduce_mean(tf.square(mean) + tf.exp(log_variance) - log_variance - 1) / 2


class Acgan(keras.Model):
    def __init__(
        self, shape: networks.GanShape, classes: int, settings: GanSettings, seed: int = 0
    ) -> None:
        super().__init__()
        self._shape, self._classes, self._settings = shape, classes, settings
        self.whiten = Whiten()
        self.whiten.build(shape.crop)
        self.generator = networks.generator(shape, classes, settings.noise_size)
        self.discriminator = networks.discriminator(shape, classes, settings.input_noise)
        self.seed_generator = keras.random.SeedGenerator(np.random.RandomState(seed).randint(2**30))
        generating = [
            v for network in self._build_generating_side() for v in network.trainable_variables
        ]
        self.groups = [
            ParameterGroup(self.discriminator.trainable_variables, beta_1=0.5),
            ParameterGroup(generating, GENERATOR_RATE, beta_1=0.5),
        ]
        self.built = True

    def adapt(self, examples: Examples) -> None:
        """Set the whitening and the classes' means from training clips."""
        some, store = examples.at_most(ADAPTING_CLIPS), examples.store
        step = max(1, store.shape[0] // ADAPTING_FRAMES)
        # Each clip gives other frames, so that none, such as the padded last one, is a surprise.
        firsts = np.arange(len(some)) % (step + store.shape[0] % step)
        picked = firsts[:, None] + step * np.arange(store.shape[0] // step)
        maps = np.stack([store.whole(c[None])[0, own] for c, own in zip(some.clips, picked)])
        self.whiten.adapt(maps.reshape(-1, math.prod(store.shape[1:])).astype(float))
        spectra = self.whiten(maps.mean(axis=1)).numpy().reshape(len(maps), -1)
        members = np.eye(self._classes)[some.labels]
        means = members.T @ spectra / np.maximum(members.sum(0), 1)[:, None]
        self.generator.get_layer(networks.CLASS_MEANS).set_weights([means])

    def _build_generating_side(self) -> list[keras.Model]:
        return [self.generator]

    def losses_of(self, real: tf.Tensor, labels: tf.Tensor, noise: tf.Tensor) -> Losses:
        """`noise` is (draws, batch, steps, size); `loss` is the generator's."""
        fake = self._generate(noise[0], labels, training=True)
        real_logits, real_scenes, real_hidden = self.discriminator(real, training=True)
        fake_logits, fake_scenes, _ = self.discriminator(fake, training=True)
        gamma, fake_scene_loss = self._settings.scene_weight, cross_entropy(labels, fake_scenes)
        scene_loss = cross_entropy(labels, real_scenes) + fake_scene_loss
        extra = self._extra_loss(real, real_hidden, labels, noise[1])
        return {
            "discriminator_loss": real_fake_loss(real_logits, fake_logits) + gamma * scene_loss,
            "loss": fooling_loss(fake_logits) + gamma * fake_scene_loss + extra,
        }

    def _extra_loss(
        self, real: tf.Tensor, real_hidden: tf.Tensor, labels: tf.Tensor, noise: tf.Tensor
    ) -> tf.Tensor | float:
        return 0.0

    def train_step(self, batch: Batch) -> Losses:
        real = self.whiten(batch["maps"])
        shape = (
            2,
            real.shape[0],
            real.shape[1] // self._shape.step_frames,
            self._settings.noise_size,
        )
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        noise = tf.random.stateless_normal(
            shape, tf.random.fold_in(self.seed_generator.next(), replica)
        )
        with tf.GradientTape(persistent=True) as tape:
            losses = self.losses_of(real, batch["labels"], noise)
        descend(tape, dict(zip(self.groups, [losses["discriminator_loss"], losses["loss"]])))
        return losses

    def sample(self, labels: np.ndarray, frames: int, random: np.random.Generator) -> np.ndarray:
        """Maps of `frames` frames, on the scale of the real ones."""
        steps, size = math.ceil(frames / self._shape.step_frames), self._settings.noise_size
        held, varying = (random.normal(size=(len(labels), count, size)) for count in (1, steps))
        noise = math.sqrt(CLIP_SHARE) * held + math.sqrt(1 - CLIP_SHARE) * varying
        noise *= self._settings.sampling_spread
        one_hot = tf.one_hot(labels, self._classes)
        maps = self._generate(tf.constant(noise, tf.float32), one_hot, training=False).numpy()
        return self.whiten.undo(maps[:, :frames])

    def _generate(self, noise: tf.Tensor, labels: tf.Tensor, training: bool) -> tf.Tensor:
        per_step = tf.repeat(labels[:, None], noise.shape[1], axis=1)
        return self.generator([noise, per_step], training=training)


class CvaeAcgan(Acgan):
    def _build_generating_side(self) -> list[keras.Model]:
        self.encoder = networks.encoder(self._shape, self._settings.noise_size)
        return [self.generator, self.encoder]

    def _extra_loss(
        self, real: tf.Tensor, real_hidden: tf.Tensor, labels: tf.Tensor, noise: tf.Tensor
    ) -> tf.Tensor:
        mean, log_variance = self.encoder(real, training=True)
        rebuilt = self._generate(mean + tf.exp(log_variance / 2) * noise, labels, training=True)
        *_, rebuilt_hidden = self.discriminator(rebuilt, training=True)
        reconstruction = tf.reduce_mean(tf.square(real_hidden - rebuilt_hidden))
        weights = self._settings
        return (
            weights.kl_weight * kl_loss(mean, log_variance)
            + weights.reconstruction_weight * reconstruction
        )


GANS = {"acgan": Acgan, "cvae": CvaeAcgan}
