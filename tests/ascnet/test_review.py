"""`ascnet review`. Without weights it compares spectra, which tell these tones apart."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

from ascnet.pipelines.audio.spectrogram import spectrogram_db
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.report.excerpts import Excerpts
from ascnet.scoring import selection
from tests.pages import cards_of

RATE = 16_000
SECONDS = ["low"] * 12 + ["", "high", "high", "", "middle"] + ["low"] * 3  # "" is silence


@pytest.fixture
def long(tone, tmp_path):
    parts = [tone(name, n) if name else np.zeros((RATE, 2)) for n, name in enumerate(SECONDS)]
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in/long.wav", np.concatenate(parts), RATE)
    return tmp_path / "in/long.wav"


def heard(page):
    return [SECONDS[round(card["start"])] for card in cards_of(page)]


def test_a_spread_has_every_sound_and_no_silence(long, cli, tmp_path):
    page = tmp_path / "page.html"
    result = cli("review", long, "--out", page, "--clip", 1, "--count", 3)
    assert (result.status, "by their spectra alone" in result.err) == (0, True)
    assert heard(page) == ["low", "high", "middle"]
    sounds = re.findall('data-sound="(.*?)"', page.read_text())
    spectra = [np.abs(np.fft.rfft(soundfile.read(tmp_path / name)[0])) for name in sounds]
    assert [one.argmax() for one in spectra] == pytest.approx([300, 3000, 1100], rel=0.06)
    assert "base64" not in page.read_text()
    cli("review", long, "--out", page, "--clip", 1)
    assert heard(page) == list(filter(None, SECONDS))


def test_like_offers_the_nearest_but_not_the_example(long, tone, cli, tmp_path):
    soundfile.write(example := long.with_name("example.wav"), tone("high", 99), RATE)
    page = tmp_path / "page.html"
    cli("review", long.parent, "--like", example, "--out", page, "--clip", 1, "--count", 3)
    assert {card["filename"] for card in cards_of(page)} == {str(long)}
    assert heard(page)[:2] == ["high", "high"]


def test_a_model_proposes_labels_for_what_it_has_not_trained_on(run, manifest, cli, tmp_path):
    page = tmp_path / "page.html"
    assert cli("review", manifest, "--model", run.folder, "--out", page).status == 0
    cards, tested = cards_of(page), [run.data.rows[i] for i in run.data.folds[1].test]
    assert {(card["filename"], card["group"], card["start"]) for card in cards} == {
        (str(manifest.parent / row.name), row.group, "") for row in tested
    }
    for card in cards:
        assert card["proposed"] == run.model.labels[run.model.predict(card["filename"]).argmax()]


def test_excerpts_are_no_input_and_only_ours_are_removed(long, cli):
    page, folder = long.with_name("page.html"), long.with_name("page.excerpts")
    cli("review", long.parent, "--out", page, "--clip", 1, "--count", 5)
    (edited := next(folder.glob("*.png"))).write_text("mine")
    (folder / "notes.txt").write_text("mine")
    assert cli("review", long.parent, "--out", page, "--clip", 2, "--count", 1).status == 0
    assert {Path(card["filename"]) for card in cards_of(page)} == {long}
    assert (len(list(folder.iterdir())), edited.read_text()) == (4, "mine")
    assert "in 0:00:20 of" in page.read_text()
    page.write_text("mine")
    assert (cli("review", long, "--out", page).status, page.read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("in/long.wav --out p.csv", 2, ".html file"),
        ("in/long.wav --clip nan --out p.html", 2, "--clip must be"),
        ("quiet.wav --out p.html", 2, "quiet.wav is silent"),
        ("in/long.wav --like quiet.wav --out p.html", 2, "quiet.wav is silent"),
        ("in/long.wav --like in --out p.html", 2, "not a file"),
        ("in/long.wav --like bad.wav --out p.html", 2, "bad.wav"),
        ("in/long.wav bad.wav --out p.html", 1, "Skipped bad.wav"),
    ],
)
def test_bad_input_is_named(words, status, message, long, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("quiet.wav", np.zeros(RATE), RATE)
    Path("bad.wav").write_text("no sound")
    result = cli("review", *words.split())
    assert (result.status, message in result.err) == (status, True)
    assert Path("p.html").exists() == (status == 1)


@pytest.mark.parametrize("count", [1, 2, 6, 50, 500])
def test_one_unknown_sound_cannot_take_every_place(count):
    random = np.random.default_rng(count)
    vectors = selection.unit(random.normal(size=(200, 8)))
    vectors[:100] = vectors[0] + random.normal(0, 0.01, (100, 8))
    margins, is_unknown = random.random(200), np.arange(200) < 101
    probabilities = np.c_[1 + margins, 1 - margins] / 2
    rows = selection.doubtful(vectors, probabilities, is_unknown, count)
    unknown, known = np.split(rows, [is_unknown[rows].sum()])
    assert (len(set(rows)), is_unknown[unknown].all()) == (min(count, 200), True)
    assert len(known) == min(count // 2, 99)
    assert count < 6 or 100 in unknown  # the one that is unlike the others
    assert list(margins[known]) == sorted(margins[known])
    assert set(margins[known]) <= set(np.sort(margins[101:])[: 2 * len(known)])


def test_an_excerpt_is_the_loudest_stretch_and_ultrasound_is_slowed(tmp_path):
    times = np.arange(400_000) / 250_000
    soundfile.write(tmp_path / "bat.wav", np.sin(2e5 * np.pi * 0.4 * times) * (times > 1), 250_000)
    recordings = [Recording(tmp_path / name, name) for name in ("bat.wav", "gone.wav")]
    bat, gone = Excerpts(tmp_path / "p.html", 250_000).of(recordings, 10)
    samples, rate = soundfile.read(tmp_path / bat.sound)
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(4000)
    assert (np.abs(samples[-100:]).max() > 0.5, "slowed" in bat.note, gone.sound) == (
        True,
        True,
        "",
    )


@pytest.mark.parametrize("samples", [5, 16_000, 480_000])
def test_the_spectrogram_shows_a_click_at_its_time(samples):
    signal = np.zeros(samples, np.float32)
    signal[samples // 4] = 1
    levels = spectrogram_db(signal, RATE, 100, 20)
    assert np.isfinite(levels).all()
    assert samples == 5 or levels.mean(axis=1).argmax() == pytest.approx(24.5, abs=2)
