"""A classifier's training step: plain, with IOA's adversary, or under a teacher."""

import keras
import tensorflow as tf

from ascnet.config.settings import Member
from ascnet.networks.building import with_named_outputs
from ascnet.networks.dcnn import CONVOLUTIONS
from ascnet.networks.fast import BatchNorm
from ascnet.networks.layers import GradientReversal, cross_entropy
from ascnet.networks.optimisers import ParameterGroup, descend
from ascnet.pipelines.augmentation import Batch

ADVERSARY_UNITS = 256
# Times the learning rate. The reversed gradient is of use only if the adversary keeps up.
ADVERSARY_RATE = 3
# Of its kernels alone, so that it forgets the cues that the convolutions have already hidden.
ADVERSARY_DECAY = 10
# Times the learning rate. To hide a domain, the first filters must move far from where they start.
CONVOLUTION_RATE = 10
TEMPERATURE = 2  # softens a teacher's answers, so that they show what else a clip is like
HINTS, HINT_WEIGHT = 48, 5


def adversary_ramp(progress: tf.Tensor) -> tf.Tensor:
    """From 0 to 1, as in Ganin and Lempitsky, but quick enough for runs that stop early."""
    return tf.tanh(50 * progress)


class ClassifierStep(keras.Model):
    """A network with its `train_step`. With `domains`, an adversary tries to tell them apart."""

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
                    # Without this, the convolutions could raise its loss just by scaling up.
                    BatchNorm(),
                    keras.layers.Dense(ADVERSARY_UNITS, activation="relu"),
                    keras.layers.Dense(domains),
                ]
            )
        self.built = True
        decay = member.training.weight_decay
        self.groups = [ParameterGroup(self.network.trainable_variables, weight_decay=decay)]
        if self.adversary:
            variables = self.adversary.trainable_variables
            self.groups.append(ParameterGroup(variables, ADVERSARY_RATE, beta_1=0.5))

    def losses_of(self, batch: Batch) -> dict[str, tf.Tensor]:
        outputs = self.network(batch["maps"], training=True)
        if self.adversary is None:
            return {"loss": cross_entropy(batch["labels"], outputs)}
        logits, convolved = outputs
        strength = self._adversary_weight * adversary_ramp(batch["progress"])
        guesses = self.adversary(self.reversal(convolved, strength=strength), training=True)
        known = tf.maximum(tf.reduce_mean(tf.reduce_sum(batch["domains"], axis=-1)), 1e-6)
        return {
            "loss": cross_entropy(batch["labels"], logits),
            "domain_loss": cross_entropy(batch["domains"], guesses) / known,
        }

    def train_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        with tf.GradientTape(persistent=True) as tape:
            losses = self.losses_of(batch)
            total = tf.add_n([*losses.values(), *self.network.losses])
        if self.adversary is None:
            descend(tape, dict.fromkeys(self.groups, total))
        else:
            self._descend_with_adversary(tape, total)
        return losses

    def _descend_with_adversary(self, tape: tf.GradientTape, total: tf.Tensor) -> None:
        """A group has one rate and one decay, so what differs within one is applied afterwards."""
        convolutions = keras.Model(self.network.input, self.network.outputs[1]).trainable_variables
        starts = [tf.identity(variable) for variable in convolutions]
        descend(tape, dict.fromkeys(self.groups, total))
        for variable, start in zip(convolutions, starts):
            variable.assign(start + CONVOLUTION_RATE * (variable - start))
        adversary = self.groups[1]
        kept = tf.exp(-ADVERSARY_DECAY * adversary.optimiser.learning_rate)
        for variable in adversary.variables:
            if variable.name == "kernel":
                variable.assign(kept * variable)


class StudentStep(ClassifierStep):
    """Its `labels` are a teacher's softened probabilities, then `HINTS` values of its embedding.

    A dense layer guesses those values from the student's own embedding, and is dropped afterwards.
    """

    def __init__(self, network: keras.Model, member: Member, domains: int) -> None:
        super().__init__(with_named_outputs(network), member, domains=0)
        self.guess = keras.layers.Dense(HINTS)
        self.guess.build(self.network.output["embedding"].shape)
        self.groups.append(ParameterGroup(self.guess.trainable_variables))

    def losses_of(self, batch: Batch) -> dict[str, tf.Tensor]:
        outputs = self.network(batch["maps"], training=True)
        probabilities, hints = batch["labels"][:, :-HINTS], batch["labels"][:, -HINTS:]
        guesses = self.guess(outputs["embedding"])
        guesses = tf.reduce_mean(tf.reshape(guesses, [hints.shape[0], -1, HINTS]), axis=1)
        return {
            "loss": cross_entropy(probabilities, outputs["logits"] / TEMPERATURE),
            "hint_loss": HINT_WEIGHT * tf.reduce_mean(tf.square(guesses - hints)),
        }
