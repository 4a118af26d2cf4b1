"""What makes `scratch` cheap: a slim CNN, and brief networks for the inner folds."""

import io
import json
from contextlib import redirect_stdout
from dataclasses import replace

import pytest
import soxr

import ascnet
from ascnet.cli import main
from ascnet.config.layering import merged, nested
from ascnet.config.plans import MemberPlan
from ascnet.config.presets import PRESETS
from ascnet.config.profile import Profile
from ascnet.config.request import Request
from ascnet.config.scratch import scratch
from ascnet.config.settings import Member, TrainingSettings
from ascnet.networks.building import build_network, multiply_adds
from ascnet.training.schedules import Schedule
from ascnet.training.trainer import Trainer
from tests.checkpoints import write_checkpoint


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


def narrow_scratch(*corpus):
    """The preset with fewer bands and narrower networks, to be quick."""
    narrow = {"features.bands": 24, "network.filters": 8, "network.dense_units": 32}
    return merged(scratch(*corpus), nested(narrow))


@pytest.fixture(scope="module")
def auto(manifest, tmp_path_factory):
    """A default run without the backbone's weights, its networks' clip counts, and its output."""
    sizes, fit, folder, out = [], Trainer.fit, tmp_path_factory.mktemp("auto"), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out):
        patch.setattr(
            Trainer, "fit", lambda me, b, *rest: sizes.append(len(b.examples)) or fit(me, b, *rest)
        )
        patch.setitem(PRESETS, "auto", replace(PRESETS["auto"], settings=narrow_scratch))
        with pytest.raises(SystemExit) as stop:
            main(["train", "--data", str(manifest), "--out", str(folder)])
    assert not stop.value.code
    return ascnet.Run(folder), sizes, out.getvalue()


def test_scratch_learns_and_only_its_inner_networks_are_brief(auto):
    records = auto[0].member_folder(1, "compact").glob("*.json")
    epochs = {path.stem: len(json.loads(path.read_text())["history"]) for path in records}
    assert epochs == {"seed0-inner1": 100, "seed0-inner2": 100, "seed0": 135}  # of one step
    assert [figures["accuracy"] for figures in auto[0].metrics["systems"].values()] == [1, 1]


def test_it_trains_on_every_clip_and_survives_a_change_of_recorder(auto, tone):
    run, sizes, _ = auto
    fold = run.data.folds[1]
    assert sizes[0] + sizes[1] == sizes[2] == len(fold.development) == len(fold.validation)
    for label in run.model.labels:
        quiet_mono = soxr.resample(tone(label, 500), 16_000, 8000).mean(1) / 10
        assert run.model.labels[run.model.predict(quiet_mono, 8000).argmax()] == label
    assert not (run.model.card.needs_stereo or run.model.card.needs_bandwidth_hz)


def test_a_run_keeps_the_system_that_it_began_with(auto, manifest, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(write_checkpoint(tmp_path / "random.pt")))
    result = cli("train", "--data", manifest, "--out", auto[0].folder)
    assert "already finished" in result.err
    assert "scratch here, since the pretrained weights could not" in auto[2]
