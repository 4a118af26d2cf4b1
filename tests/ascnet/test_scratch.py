"""What makes `scratch` cheap: a slim CNN, and brief networks for the inner folds."""

import json

import pytest

import ascnet
from ascnet.config.plans import MemberPlan
from ascnet.config.profile import Profile
from ascnet.config.request import Request
from ascnet.config.settings import Member, TrainingSettings
from ascnet.networks.building import build_network, multiply_adds
from ascnet.training.schedules import Schedule


def cost(member):
    return multiply_adds(build_network(MemberPlan(member, None), (128, 64, 1), 10), 128)


def test_the_preset_slims_compact_and_its_plain_form_is_unchanged():
    preset = Request(["scratch"]).resolve(Profile(44_100, 1, 0, (5.0,) * 400))
    ends = 64 * 32 * 25 * 32 + 8 * 3 * 512 * 256 + 512 * 10
    assert cost(Member(system="logmel-mono-none-compact")) == ends + 9 * (
        32 * 16 * 32 * 64 + 16 * 8 * 64 * 128 + 16 * 8 * 128 * 128
    )
    assert cost(preset.members["compact"]) == ends + 9 * (
        32 * 16 * 32 * 48 + 16 * 8 * 48 * 128 + 8 * 4 * 128 * 128
    )


@pytest.mark.parametrize(
    ("settings", "steps_per_epoch", "epochs"),
    [
        ({}, 10, 30),
        ({}, 1, 100),
        ({"epochs": 3}, 10, 3),
        ({"schedule": "plateau"}, 10, 150),
        ({"inner_epoch_share": None}, 10, 150),
    ],
)
def test_an_inner_network_is_shortened_only_where_that_is_safe(settings, steps_per_epoch, epochs):
    usual = {"schedule": "cosine", "epochs": 150, "inner_epoch_share": 0.2}
    schedule = Schedule(TrainingSettings(**usual | settings))
    assert schedule.shortened(steps_per_epoch).epochs == epochs


def test_scratch_learns_and_only_its_inner_networks_are_brief(manifest, tmp_path):
    run = ascnet.fit(manifest, system="scratch", out=tmp_path, settings={"network.filters": 8})
    records = run.member_folder(1, "compact").glob("*.json")
    epochs = {path.stem: len(json.loads(path.read_text())["history"]) for path in records}
    assert epochs == {"seed0-inner1": 100, "seed0-inner2": 100, "seed0": 135}  # of one step
    assert [figures["accuracy"] for figures in run.metrics["systems"].values()] == [1, 1]
