"""`ascnet evaluate`: several models on the same recordings, and what a model should refuse."""

import csv
import json

import numpy as np
import pytest
import soundfile

import ascnet
from tests.checkpoints import write_checkpoint
from tests.pages import cards_of


@pytest.fixture(scope="module")
def models(manifest, tmp_path_factory):
    """All hold out fold 1, but for `other`. `swapped` learned high and low the wrong way round."""
    folder, text = tmp_path_factory.mktemp("models"), manifest.read_text()
    text = text.replace("audio/", f"{manifest.parent}/audio/")
    swapped = text.replace(",low,", ",x,").replace(",high,", ",low,").replace(",x,", ",high,")
    (folder / "swapped.csv").write_text(swapped)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASCNET_WEIGHTS", str(write_checkpoint(folder / "random.pt")))
        ascnet.fit(manifest, out=folder / "good")
        ascnet.fit(folder / "swapped.csv", out=folder / "swapped")
        ascnet.fit(manifest, out=folder / "other", fold=2)
    return folder


def test_models_are_compared_on_the_same_recordings(models, manifest, cli, tmp_path):
    both = models / "swapped", models / "good"
    result = cli("evaluate", *both, "--data", manifest, "--out", tmp_path)
    swapped, good = json.loads((tmp_path / "metrics.json").read_text())["models"].values()
    assert (swapped["accuracy"], good["accuracy"]) == pytest.approx((1 / 3, 1))
    assert (swapped["recordings"], good["recordings"], swapped["lead_interval"]) == (12, 12, [0, 0])
    assert 0 < good["lead_interval"][0] <= 2 / 3 <= good["lead_interval"][1]
    assert ("+66.7 (" in result.out, "better" in result.out) == (True, True)
    heard = {(card["label"], card["proposed"]) for card in cards_of(tmp_path / "report.html")}
    assert heard == {("low", "high"), ("high", "low")}
    assert len(list(tmp_path.glob("report.excerpts/*.flac"))) == 8


def test_what_any_of_the_models_met_is_left_out(models, manifest, cli):
    result = cli("evaluate", models / "good", models / "other", "--data", manifest)
    assert (result.status, "One of the models trained on these" in result.err) == (2, True)


@pytest.mark.parametrize("known", [3, 0])
def test_refusals_are_those_of_predict(known, models, tone, cli, tmp_path):
    sounds = [("whistle", tone("high", 90)), ("whistle", np.zeros(8000))]
    sounds += [("low", one) for one in (tone("low", 90), tone("low", 91), np.zeros(16_000))][:known]
    for number, (_, samples) in enumerate(sounds):
        soundfile.write(tmp_path / f"{number}.wav", samples, 16_000)
    rows = [f"{number}.wav,{label}" for number, (label, _) in enumerate(sounds)]
    (data := tmp_path / "data.csv").write_text("\n".join(["filename,label", *rows]))

    result = cli("evaluate", models / "good", "--data", data, "--out", out := tmp_path / "out")
    predicted = csv.DictReader(cli("predict", models / "good", data).out.split())
    states = [row["label"] * (row["label"] not in ("high", "low")) for row in predicted]
    written = csv.DictReader((out / "predictions.csv").read_text().split())
    assert [row["refused_as"] for row in written] == states
    metrics, refused = json.loads((out / "metrics.json").read_text()), np.array(states) != ""
    assert (result.status, states[-1], metrics["recordings"]) == (0, "silence", known)
    assert metrics["foreign_classes"] == {"whistle": metrics["foreign_refused"]}
    assert metrics["foreign_refused"] == refused[:2].mean()
    assert metrics["known_refused"] == (refused[2:].mean() if known else None)
    assert "recordings of classes that it lacks: whistle" in (out / "report.html").read_text()
