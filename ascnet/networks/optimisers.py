"""Adam, and one step of gradient descent for several groups of variables."""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from ascnet.networks.fast import on_cpu


class FusedAdam(keras.optimizers.Adam):
    """Adam by TensorFlow's fused kernel, for one CPU. It makes one pass over each weight."""

    def apply(self, grads: Sequence[tf.Tensor], variables: Sequence[keras.Variable]) -> None:
        """`variables` must be the ones that it was built for, in the same order."""
        rate, step = self.learning_rate.value, tf.cast(self.iterations + 1, tf.float32)
        moments = (
            [v for v in self.variables if v.name.endswith(n)] for n in ("momentum", "velocity")
        )
        for gradient, variable, momentum, velocity in zip(grads, variables, *moments, strict=True):
            if gradient is None:
                continue
            if self.weight_decay:
                variable.value.assign_sub(variable.value * self.weight_decay * rate)
            handles = [one.value.handle for one in (variable, momentum, velocity)]
            tf.raw_ops.ResourceApplyAdam(
                **dict(zip(("var", "m", "v"), handles)),
                beta1_power=self.beta_1**step,
                beta2_power=self.beta_2**step,
                lr=rate,
                beta1=self.beta_1,
                beta2=self.beta_2,
                epsilon=self.epsilon,
                grad=gradient,
            )
        self.iterations.assign_add(1)


class ParameterGroup:
    """Variables with an Adam of their own, whose rate is `rate_factor` times the schedule's."""

    def __init__(
        self, variables: Sequence[keras.Variable], rate_factor: float = 1, **options: float
    ) -> None:
        self.variables, self.rate_factor = list(variables), rate_factor
        adam = FusedAdam if on_cpu() and not tf.distribute.has_strategy() else keras.optimizers.Adam
        self.optimiser = adam(0.0, **options)
        self.optimiser.build(self.variables)


def descend(tape: tf.GradientTape, losses: Mapping[ParameterGroup, tf.Tensor]) -> None:
    """Move each group's variables down the gradient of its own loss."""
    # Replicas' gradients are summed, so each takes its share.
    share = tf.constant(1 / tf.distribute.get_strategy().num_replicas_in_sync)
    gradients = [tape.gradient(loss, group.variables, share) for group, loss in losses.items()]
    # The fused kernel updates in place, so nothing may move until every gradient is known.
    with tf.control_dependencies([one for one in tf.nest.flatten(gradients) if one is not None]):
        for group, own in zip(losses, gradients):
            group.optimiser.apply(own, group.variables)
