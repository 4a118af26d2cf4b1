"""Both pages in Chromium, opened from disk with no network. They skip without it or Playwright."""

import csv
import shutil

import numpy as np
import pytest
import soundfile

import ascnet
from ascnet.pipelines.corpora.opening import open_labelled
from tests.checkpoints import write_checkpoint

ODD_FILE = '<img src=x onerror="alert(1)">, \'é #%.wav'
ODD_CLASS = '=1+1, "</script><b>'
HAS_PLAYED = "() => document.getElementById('player').currentTime > 0.1"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
    yield page
    page.close()
    assert not faults


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def save(tab, path):
    with tab.expect_download() as download:
        press(tab, "Control+s")
    download.value.save_as(path)
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.draws_map
def test_a_suspect_is_heard_corrected_and_trained_on(tab, own_manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(write_checkpoint(tmp_path / "random.pt")))
    wrong = "audio/low/low3/1.wav"
    own_manifest.write_text(own_manifest.read_text().replace(f"{wrong},low", f"{wrong},high"))
    first = ascnet.fit(own_manifest, out=tmp_path / "first run #1")
    suspect = next(csv.DictReader((first.folder / "suspects.csv").read_text().splitlines()))
    assert (suspect["filename"], suspect["label"], suspect["predicted"]) == (wrong, "high", "low")

    tab.goto((first.folder / "report.html").as_uri())
    press(tab, "ArrowLeft", "Space")
    tab.wait_for_function(HAS_PLAYED)
    assert tab.locator(".card img").first.evaluate("image => image.naturalWidth") > 0
    press(tab, "2")
    tab.reload()
    assert tab.locator(".card output").first.text_content() == "→ low"
    saved = tmp_path / "Downloads/labels (1).csv"
    assert save(tab, saved) == [{"filename": str(own_manifest.parent / wrong), "label": "low"}]

    point = tab.locator(".map circle").last
    point.click()
    tab.wait_for_function(HAS_PLAYED)
    assert tab.locator("#heard").text_content() == point.text_content()
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("() => document.documentElement.scrollWidth") == 360

    second = ascnet.fit([own_manifest, saved], out=tmp_path / "second")
    (index,) = [i for i, row in enumerate(second.data.rows) if row.name.endswith("low3/1.wav")]
    row, fold = second.data.rows[index], second.data.folds[1]
    assert (row.label, row.group, len(second.data.rows)) == ("low", "low3", 36)
    assert (fold.test, index in fold.development) == (first.data.folds[1].test, True)
    assert len((second.folder / "suspects.csv").read_text().splitlines()) == 1


def test_new_classes_and_odd_names_stay_text_and_come_back(tab, tone, cli, tmp_path):
    (tmp_path / "new").mkdir()
    parts = [tone(label, seed) for seed, label in enumerate(["low", "high", "middle", "low"])]
    soundfile.write(tmp_path / "new" / ODD_FILE, np.concatenate(parts), 16_000)
    assert cli("review", tmp_path / "new", "--out", tmp_path / "p.html", "--clip", 1).status == 0

    tab.goto((tmp_path / "p.html").as_uri())
    for name in (ODD_CLASS, "sea"):
        press(tab, "n")
        tab.keyboard.type(name)
        press(tab, "Enter")
    tab.wait_for_function(HAS_PLAYED)
    press(tab, "1", "2", "ArrowLeft", "s")  # the third card's answer is taken back
    assert sorted(tab.evaluate("Object.values(localStorage)")) == [ODD_CLASS, "sea", "sea"]
    tab.evaluate("localStorage.clear()")  # a browser may lose it
    tab.reload()
    answers = tab.locator("output").all_text_contents()
    assert answers == [f"✓ {ODD_CLASS}", "✓ sea", "", "✓ sea"]
    assert ODD_FILE in tab.locator(".name").first.text_content()
    assert (tab.locator("img").count(), tab.locator("#bar b").count()) == (4, 0)

    rows = save(tab, tmp_path / "labels.csv")
    assert [row["label"] for row in rows] == [f"'{ODD_CLASS}", "sea", "sea"]
    found = open_labelled(tmp_path / "labels.csv").recordings
    assert [(one.path.name, one.label, one.start_s, one.end_s) for one in found] == [
        (ODD_FILE, ODD_CLASS, 0, 1),
        (ODD_FILE, "sea", 1, 2),
        (ODD_FILE, "sea", 3, 4),
    ]

    shutil.rmtree(tmp_path / "p.excerpts")
    tab.reload()
    press(tab, "Space")
    tab.get_by_text("The sounds are missing").wait_for()
