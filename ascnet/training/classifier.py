"""A classifier's training step, with IOA's adversary where the system has one."""

import keras
import tensorflow as tf

from ascnet.config.settings import Member
from ascnet.networks.dcnn import CONVOLUTIONS
from ascnet.networks.fast import BatchNorm
from ascnet.networks.layers import GradientReversal
from ascnet.pipelines.augmentation import Batch
from ascnet.training.optimiser import FusedAdam, descend

ADVERSARY_UNITS = 256
ADVERSARY_PACE = 3  # times the learning rate: its gradient only helps if it has caught up


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The mean over clips, and over frames if the logits have them. A row of zeros counts 0."""
    log_probabilities = tf.nn.log_softmax(tf.cast(logits, tf.float32))
    if logits.shape.rank == 3:
        log_probabilities = tf.reduce_mean(log_probabilities, axis=1)
    return -tf.reduce_mean(tf.reduce_sum(targets * log_probabilities, axis=-1))


def adversary_ramp(progress: tf.Tensor) -> tf.Tensor:
    """From 0 to 1, as in Ganin and Lempitsky, but quick enough for runs that stop early."""
    return tf.tanh(50 * progress)


class ClassifierTrainee(keras.Model):
    def __init__(self, network: keras.Model, member: Member, domains: int) -> None:
        super().__init__()
        self.network, self.adversary = network, None
        self._adversary_weight = member.network.adversary_weight
        if domains:
            convolved = network.get_layer(CONVOLUTIONS).output
            self.network = keras.Model(network.input, [network.output, convolved])
            self.reversal = GradientReversal(dtype="float32")
            self.adversary = keras.Sequential(
                [
                    keras.Input(convolved.shape[1:]),
                    BatchNorm(),  # or the convolutions fool it by growing, and hide nothing
                    keras.layers.Dense(ADVERSARY_UNITS, activation="relu"),
                    keras.layers.Dense(domains),
                ]
            )
        self.built = True
        decay = member.training.weight_decay
        self.optimisers = [FusedAdam(self.network.trainable_variables, weight_decay=decay)]
        if self.adversary:
            self.optimisers += [
                FusedAdam(self.adversary.trainable_variables, 0.5, pace=ADVERSARY_PACE)
            ]

    def losses_of(self, batch: Batch) -> dict[str, tf.Tensor]:
        outputs = self.network(batch["maps"], training=True)
        if self.adversary is None:
            return {"loss": cross_entropy(batch["labels"], outputs)}
        logits, convolved = outputs
        strength = self._adversary_weight * adversary_ramp(batch["progress"])
        guesses = self.adversary(self.reversal(convolved, strength=strength))
        known = tf.maximum(tf.reduce_mean(tf.reduce_sum(batch["domains"], axis=-1)), 1e-6)
        return {
            "loss": cross_entropy(batch["labels"], logits),
            "domain_loss": cross_entropy(batch["domains"], guesses) / known,
        }

    def train_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        with tf.GradientTape(persistent=True) as tape:
            losses = self.losses_of(batch)
            total = tf.add_n([*losses.values(), *self.network.losses])
        descend(tape, dict.fromkeys(self.optimisers, total))
        return losses
