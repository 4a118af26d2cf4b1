"""Adam by TensorFlow's fused kernel, which passes over each weight once, not ten times."""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf


class FusedAdam(keras.optimizers.Optimizer):
    def __init__(
        self,
        variables: Sequence[keras.Variable],
        beta_1: float = 0.9,
        weight_decay: float = 0,
        pace: float = 1,
    ) -> None:
        """`pace` multiplies whatever learning rate the loop sets."""
        super().__init__(learning_rate=0.0, weight_decay=weight_decay or None)
        self.beta_1, self.beta_2, self.epsilon = beta_1, 0.999, 1e-7
        self._pace = pace
        self.build(variables)
        self._moments = self.add_optimizer_variables(variables, ["momentum", "velocity"])

    @property
    def targets(self) -> list[keras.Variable]:
        return list(self._trainable_variables)

    def update_step(
        self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor
    ) -> None:
        momentum, velocity = (kind[self._get_variable_index(variable)] for kind in self._moments)
        step = tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.value.handle,
            v=velocity.value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=self._pace * tf.cast(learning_rate, tf.float32),
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


def descend(tape: tf.GradientTape, losses: Mapping[FusedAdam, tf.Tensor]) -> None:
    """Move each optimiser's variables down its own loss."""
    share = tf.constant(1 / tf.distribute.get_strategy().num_replicas_in_sync)  # they are summed
    slopes = [tape.gradient(loss, one.targets, share) for one, loss in losses.items()]
    # The kernel updates in place, so nothing may move until every gradient is known.
    with tf.control_dependencies([slope for slope in tf.nest.flatten(slopes) if slope is not None]):
        for optimiser, own in zip(losses, slopes):
            optimiser.apply(own, optimiser.targets)
