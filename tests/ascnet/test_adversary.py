import keras
import numpy as np
import pytest
import tensorflow as tf

from ascnet.config.plans import MemberPlan
from ascnet.config.settings import Member
from ascnet.networks.building import build_network, seeded
from ascnet.training.loop import Loop
from ascnet.training.steps import ClassifierStep

WEIGHT = 0.7
DOMAINS = np.array([2, -1, 0, -1, 1, 0, 1, 2])  # -1 is a generated sample
BATCH = {
    "maps": np.random.default_rng(0).normal(size=(8, 1, 20, 1)).astype("f"),
    "labels": tf.one_hot([0, 1] * 4, 2),
    "domains": tf.one_hot(DOMAINS, 3),
}


@pytest.fixture(scope="module")
def loop():
    network = {"dropout": 0, "dense_units": 8, "adversary_weight": WEIGHT}
    member = Member(system="logmel-mono-none-city_adversary", network=network)
    with seeded(0):
        return Loop(
            ClassifierStep(build_network(MemberPlan(member, None), (1, 20, 1), 2), member, 3)
        )


def losses_by_the_formulas(step):
    """The scenes' and the domains' cross-entropy, without calling the adversary's layers."""
    logits, convolved = (output[:, 0] for output in step.network(BATCH["maps"], training=True))
    norm, hidden, last = step.adversary.layers
    mean, variance = tf.nn.moments(convolved, 0)
    x = (convolved - mean) / tf.sqrt(variance + norm.epsilon) * norm.gamma + norm.beta
    guesses = tf.nn.relu(x @ hidden.kernel + hidden.bias) @ last.kernel + last.bias
    entropy, known = keras.losses.CategoricalCrossentropy(from_logits=True), DOMAINS >= 0
    return entropy(BATCH["labels"], logits), entropy(BATCH["domains"][known], guesses[known])


def gradients_of_a_step(loop, progress, rate=0):
    """Each group's, read from Adam's momentum after one step from rest."""
    for group in loop.model.groups:
        for variable in group.optimiser.variables:
            variable.assign(tf.zeros_like(variable))
    batches = iter(tf.data.Dataset.from_tensors(BATCH))
    losses = loop.step(batches, np.float32(rate), np.float32(progress))
    return losses, [
        [v.numpy() / (1 - one.beta_1) for v in one.variables if v.name.endswith("momentum")]
        for one in (group.optimiser for group in loop.model.groups)
    ]


def flat(gradients):
    return np.concatenate([np.ravel(one) for one in gradients])


@pytest.mark.parametrize(("progress", "strength"), [(0, 0), (1, WEIGHT)])
def test_a_training_step_climbs_the_loss_that_the_adversary_descends(loop, progress, strength):
    network, adversary = (group.variables for group in loop.model.groups)
    with tf.GradientTape(persistent=True) as tape:
        scene_loss, domain_loss = losses_by_the_formulas(loop.model)
        opposed = scene_loss - strength * domain_loss
    losses, found = gradients_of_a_step(loop, progress)
    assert float(losses["domain_loss"]) == pytest.approx(float(domain_loss), rel=1e-4)
    expected = tape.gradient(opposed, network), tape.gradient(domain_loss, adversary)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(flat(ours), flat(theirs), rtol=1e-2, atol=1e-4)


def test_the_convolutions_take_longer_steps_than_the_dense_layers(loop):
    """Adam's first step is as long as its rate."""
    kinds = (keras.layers.Conv2D, keras.layers.Dense)
    layers = [layer for layer in loop.model.network.layers if isinstance(layer, kinds)]
    before = [layer.kernel.numpy() for layer in layers]
    gradients_of_a_step(loop, 1, rate=1e-3)
    # Decay here would shrink the adversary's input, and leave it too weak to matter.
    assert loop.model.adversary.layers[0].gamma.numpy() == pytest.approx(1, abs=3.1e-3)
    moved = [np.abs(layer.kernel.numpy() - old).max() for layer, old in zip(layers, before)]
    assert moved == pytest.approx([1e-2] * 4 + [1e-3] * 4, rel=0.01)
