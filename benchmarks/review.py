"""The labelling loop on ESC-10: python -m benchmarks.review [suspects scratch rounds like hours]

Answers come from the corpus's own labels, in place of a person's. `hours` needs Chromium.
"""

import contextlib
import csv
import json
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile

import ascnet
from ascnet.cli import main
from ascnet.inference.embedder import backbone_predictor
from ascnet.inference.listing import list_clips, spectrum_predictor
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.support.progress import silenced
from ascnet.report import page
from ascnet.scoring.selection import nearest
from benchmarks import harness

FLIPPED, LOOKED_AT, ROUNDS, PER_ROUND, HOURS = 20, 25, 3, 20, 10


def esc10() -> list[dict[str, str]]:
    with (harness.data_folder() / "esc10.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [row | {"filename": str(harness.data_folder() / row["filename"])} for row in rows]


def write(path: Path, rows: list[dict[str, str]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def command(*arguments: object) -> None:
    with contextlib.redirect_stdout(None), contextlib.suppress(SystemExit):
        main([str(one) for one in arguments])


def suspects(folder: Path, system: str = "pretrained") -> None:
    rows, random, seconds = esc10(), np.random.default_rng(0), []
    labels, flipped = {row["label"] for row in rows}, random.choice(rows, FLIPPED, replace=False)
    for row in flipped:
        row["label"] = random.choice(sorted(labels - {row["label"]}))

    def timed(*arguments: object, report: object = page.run_report) -> str:
        started, text = time.perf_counter(), report(*arguments)
        seconds.append(time.perf_counter() - started)
        return text

    with mock.patch.object(page, "run_report", timed):
        run = ascnet.fit(write(folder / "flipped.csv", rows), system=system, out=folder / "run")
    with (run.folder / "suspects.csv").open() as file:
        listed = [row["filename"] for row in csv.DictReader(file)]
    found = sum(row["filename"] in listed[:LOOKED_AT] for row in flipped)
    print(
        f"{system}: the first {LOOKED_AT} of {len(listed)} suspects hold {found} of {FLIPPED} "
        f"flipped labels. The report took {seconds[0]:.1f} s."
    )


def rounds(folder: Path) -> None:
    rows, model, data = esc10(), [], []
    truth = {row["filename"]: row["label"] for row in rows}
    pool = write(
        folder / "pool.csv", [{"filename": r["filename"]} for r in rows if r["fold"] != "1"]
    )
    test = [row for row in rows if row["fold"] == "1"]
    for number in range(1, ROUNDS + 1):
        command("review", pool, "--out", folder / "page.html", "--count", PER_ROUND, *model)
        work = json.loads(re.search("data-work='(.*)'", (folder / "page.html").read_text())[1])
        names = [card["cells"]["filename"] for card in work["cards"]]
        answers = [{"filename": name, "label": truth[name]} for name in names]
        data.append(write(folder / f"labels{number}.csv", answers))
        run = ascnet.fit(data, out=folder / f"run{number}")
        model, labels = ["--model", run.folder], run.model.labels
        right = [
            labels[run.model.predict(row["filename"]).argmax()] == row["label"] for row in test
        ]
        print(f"Round {number}: {len(labels)} classes, {np.mean(right):.1%} of fold 1 right.")


def like(folder: Path) -> None:
    recordings = open_inputs([harness.data_folder() / "esc10.csv"])
    for name, predictor in ("backbone", backbone_predictor(5)), ("spectra", spectrum_predictor(5)):
        clips, same = list_clips(predictor, recordings, []), []
        vectors = clips.outputs["embedding"]
        labels, groups = np.array([(one.label, one.group) for one in clips.recordings]).T
        for vector, label, group in zip(vectors, labels, groups):
            others = groups != group
            same.append(np.sum(labels[others][nearest(vectors[others], vector, 10)] == label))
        print(f"--like, by {name}: {np.mean(same):.2f} of the first 10 are of the example's class.")


def hours(folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    sounds = [soundfile.read(row["filename"], dtype="int16")[0][::3] for row in esc10()]
    with soundfile.SoundFile(folder / "long.wav", "w", 14_700, 1) as file:
        for index in np.random.default_rng(0).integers(len(sounds), size=HOURS * 720):
            file.write(sounds[index])
    seconds, peak_mb = harness.ascnet("review", folder / "long.wav", "--out", folder / "page.html")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto((folder / "page.html").as_uri())
        opened_ms = tab.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")
    print(
        f"{HOURS} hours: written in {seconds:.0f} s and {peak_mb:.0f} MB; "
        f"the page opens in {opened_ms / 1000:.2f} s."
    )


def scratch(folder: Path) -> None:
    suspects(folder, "scratch")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (suspects, scratch, rounds, like, hours)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch_folder, silenced():
            parts[name](Path(scratch_folder))
