import re
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

from ascnet.config.layering import nested, parse_assignments, read_toml, to_toml, validated
from ascnet.config.plans import clip_format, plan_member
from ascnet.config.presets import PRESETS, published_fusion
from ascnet.config.profile import Profile
from ascnet.config.request import Request
from ascnet.config.settings import Member, Settings, TrainingSettings
from ascnet.pipelines.support.errors import InputError
from ascnet.training.schedules import Schedule
from ascnet.tuning.spaces import SearchSettings
from tests.checkpoints import write_checkpoint

STEREO = Profile(48_000, 2, 0, (10.0,) * 100)
MONO = Profile(16_000, 1, 0, (4.98,) * 100)
MAPS = Profile(50, 1, 60, (30.0,) * 100)


def planned(systems, profile=STEREO, **dotted):
    settings = Request(systems, [nested(dotted)]).resolve(profile)
    return [
        plan_member(m, profile, clip_format(settings, profile)) for m in settings.members.values()
    ]


def test_flags_beat_the_file_which_beats_the_preset():
    file = {
        "seeds": 2,
        "training": {"epochs": 7},
        "members": {"spd-mono-none-cnn9": {"training": {"patience": 9}}},
    }
    settings = Request(["i2r"], [file, nested(parse_assignments(["training.epochs = 8"]))]).resolve(
        STEREO
    )
    assert (settings.seeds, settings.clips.sample_rate_hz) == (2, 44_100)
    assert [(m.training.epochs, m.training.patience) for m in settings.members.values()] == [
        (8, 5)
    ] * 3 + [(8, 9)]


@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_saved_settings_give_the_same_run(name, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(write_checkpoint(tmp_path / "random.pt")))
    settings = Request([name], epoch_cap=3).resolve(STEREO)
    assert Request(layers=[tomllib.loads(to_toml(settings))]).resolve(MONO) == settings
    assert {
        max(m.training.epochs, m.gan.epochs, m.gan.judge_epochs) for m in settings.members.values()
    } == {3}
    assert len(planned([name])) == len(settings.members)


def test_the_winner_is_24_networks():
    settings = Request(["ioa-d"]).resolve(STEREO)
    assert (len(settings.members) * settings.seeds, published_fusion(settings)) == (24, 85.28)


def test_auto_follows_the_corpus():
    found = [
        (plan.system.feature, plan.spec.channels, plan.spec.rate_hz)
        for plan in (planned([], p)[0] for p in (STEREO, MONO, MAPS))
    ]
    assert found == [
        ("logmel", "avediff", 32_000),
        ("logmel", "mono", 16_000),
        ("precomputed", "mono", 50),
    ]
    assert [Request().resolve(p).clips.length_s for p in (MONO, MAPS)] == [5, 10]
    large = Profile(48_000, 2, 0, (10.0,) * 9000)
    assert [Request().resolve(p).split.inner_folds for p in (STEREO, large)] == [2, 0]


def test_a_system_can_be_a_member_twice():
    members = Request(["FBank-avediff-CVAE/ACGAN-FCNN"] * 2).resolve(STEREO).members
    assert list(members) == ["fbank-avediff-cvae-fcnn", "fbank-avediff-cvae-fcnn-2"]


@pytest.mark.parametrize(
    ("systems", "profile", "settings", "message"),
    [
        (["ioa-e"], STEREO, {}, "Unknown preset"),
        (["fbank-mono-none-dcn"], STEREO, {}, "Did you mean 'dcnn'"),
        ([], STEREO, {"training.learning_rat": 1}, "Did you mean 'training.learning_rate'"),
        ([], STEREO, {"epochs": 1}, "Did you mean 'training.epochs'"),
        ([], STEREO, {"members.compat.training.epochs": 1}, "Did you mean 'compact'"),
        ([], STEREO, {"training.epochs": 0}, "training.epochs = 0"),
        ([], STEREO, {"clips.length_s": 1e9}, "600"),
        ([], STEREO, {"split.group_pattern": "("}, "regular expression"),
        (["i2r", "ioa-a"], STEREO, {}, "one sample rate"),
        (["spd-mono-none-dcnn"], STEREO, {}, "no time axis"),
        (["spd-mono-acgan-cnn9"], STEREO, {}, "no time axis"),
        (["ioa-d"], MONO, {}, "clips.mono=true"),
        (["baseline"], MAPS, {}, "precomputed-mono-none-baseline"),
        (["precomputed-mono-none-dcnn"], MONO, {}, "is audio"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(systems, profile, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        planned(systems, profile, **settings)


def test_letter_case_matters_only_in_names_and_free_text(tmp_path):
    (tmp_path / "a.toml").write_text(
        'Fold = "All"\n[Fusion]\nAlso_Score = ["FOCAL"]\nmembers = ["Mine"]\n'
        '[Members.Mine]\nTraining.Schedule = "Cosine"\nnetwork.pretrained_from = "A/B"\n'
    )
    assert read_toml(tmp_path / "a.toml") == {
        "fold": "all",
        "fusion": {"also_score": ["focal"], "members": ["Mine"]},
        "members": {
            "Mine": {"training": {"schedule": "cosine"}, "network": {"pretrained_from": "A/B"}}
        },
    }
    assert nested({"Tune.Search": "Bayesian"}) == {"tune": {"search": "bayesian"}}
    (tmp_path / "a.toml").write_text("seed = 1\nSeed = 2\n")
    with pytest.raises(InputError, match="given twice"):
        read_toml(tmp_path / "a.toml")


def test_a_settings_file_saved_by_notepad(tmp_path):
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        (tmp_path / "a.toml").write_bytes("# réglages\r\nseed = 3\r\n".encode(encoding))
        assert read_toml(tmp_path / "a.toml") == {"seed": 3}


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "examples").glob("*.toml")))
def test_example_jobs_name_real_settings(path):
    layer = read_toml(path)
    for key, dimension in validated(SearchSettings, layer["tune"]).space.items():
        value = dimension[0] if isinstance(dimension, list) else dimension.max
        assert Request(layers=[layer, nested({key: value})]).resolve(STEREO).members


def test_ioas_protocol_lowers_the_rate_stops_and_replays():
    schedule, history = Schedule(TrainingSettings()), []
    for loss in [3, 2, 2.5, 2.5, 1, 2, 2, 2, 2, 2]:
        assert not schedule.is_done(history)
        history.append({"learning_rate": schedule.rate(history, 0), "validation_loss": loss})
    assert schedule.is_done(history)
    assert [round(1e-3 / epoch["learning_rate"]) for epoch in history] == [
        1,
        1,
        1,
        1,
        2,
        2,
        2,
        4,
        4,
        8,
    ]
    assert schedule.replaying(history).replayed == (1e-3, 1e-3, 1e-3, 1e-3, 5e-4)


def test_the_docs_describe_every_setting():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    sections = [Settings, Member, SearchSettings]
    for section in sections:
        for name, field in section.model_fields.items():
            sections += [type(field.default)] * isinstance(field.default, BaseModel)
            assert not field.description or re.search(
                rf"{name}` .*{re.escape(field.description)}", page
            )
