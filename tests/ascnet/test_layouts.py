"""Folders as people have them: only classes become classes."""

import csv
import io
import shutil
from collections import Counter

import pytest

import ascnet
from ascnet.pipelines.corpora.opening import open_inputs, open_labelled
from ascnet.pipelines.corpora.settings import CorpusSettings
from ascnet.pipelines.support.errors import InputError
from tests.corpus_files import CLASSES, put_noise, put_table

DCASE_CLIPS = [f"audio/{label}-lyon-{n}-a.wav" for n, label in enumerate(CLASSES * 3)]


@pytest.fixture
def tmp_path(tmp_path):
    """A level down, since bare names are looked for under a table's parent too."""
    (tmp_path / "corpus").mkdir()
    return tmp_path / "corpus"


def lay_out(root, *patterns):
    names = [p.format(c=c, n=f"{c[0]}{n}") for p in patterns for c in CLASSES for n in range(2)]
    put_noise(root, *names)


def classes_and_sides(corpus):
    sides = Counter(recording.sides.get(1) for recording in corpus.recordings)
    return sorted(set(corpus.column("label"))), dict(sides)


@pytest.fixture
def accepted(cli):
    """The corpus, once `check` has read all of it."""

    def call(data, count):
        result = cli("check", "--data", data)
        assert result.status == 0, result.err
        corpus = open_labelled(data)
        assert len(corpus.recordings) == count
        return corpus

    return call


@pytest.fixture
def refusal(cli):
    def call(data):
        result = cli("check", "--data", data)
        assert result.status == 2
        return result.err

    return call


@pytest.mark.parametrize(
    ("patterns", "sides"),
    [
        (["train/{c}/{n}.wav", "dev/{c}/{n}.wav"], {"train": 6, "test": 6}),
        (["Training/{c}/{n}.wav", "testing/{c}/{n}.wav"], {"train": 6, "test": 6}),
        (["dev_audio/{c}/{n}.wav", "eval_audio/{c}/{n}.wav"], {"train": 6, "test": 6}),
        (["TrainingData/{c}/{n}.wav", "TestSet/{c}/{n}.wav"], {"train": 6, "test": 6}),
        (["{c} Sound Training/{n}.wav", "{c} Testing Set/{n}.wav"], {"train": 6, "test": 6}),
        (["{c}/train/{n}.wav", "{c}/test/{n}.wav"], {"train": 6, "test": 6}),
        (["{c}/{c} Sound Training/{n}.wav", "{c}/{c} Test/{n}.wav"], {"train": 6, "test": 6}),
        (["fold1/{c}/{n}.wav", "Fold 2/{c}/{n}.wav"], {"train": 6, "test": 6}),
        (["train/{c}/{n}.wav", "test/{n}.wav"], {None: 6}),
        (["train/{c}/{n}.wav", "test/{c}/{n}.wav", "test/stray.wav"], {"train": 6, "test": 6}),
        (
            ["train/{c}/{n}.wav", "dev/{c}/{n}.wav", "test/{c}/{n}.wav"],
            {"train": 6, "validation": 6, "test": 6},
        ),
    ],
)
def test_sides_and_folds_are_never_classes(patterns, sides, accepted, tmp_path):
    lay_out(tmp_path, *patterns)
    corpus = accepted(tmp_path, sum(sides.values()))
    assert classes_and_sides(corpus) == (CLASSES, sides)
    held_out = [r.name.casefold() for r in corpus.recordings if r.sides.get(1) == "test"]
    assert not any("train" in name for name in held_out)


@pytest.mark.parametrize(
    "classes",
    [["bus", "train"], ["test tone", "train station"], ["background", "silence", "unknown"]],
)
def test_scenes_may_be_called_like_a_side(classes, accepted, tmp_path):
    put_noise(tmp_path, *(f"{label}/site {n}/1.wav" for label in classes for n in range(2)))
    assert classes_and_sides(accepted(tmp_path, 2 * len(classes)))[0] == classes


def test_the_scene_train_has_sides_too(accepted, tmp_path):
    folders = ["Bus Training", "Bus Testing", "Train Sound Training", "Train Testing Set"]
    put_noise(tmp_path, *(f"{folder}/1.wav" for folder in folders))
    assert classes_and_sides(accepted(tmp_path, 4)) == (["Bus", "Train"], {"train": 2, "test": 2})


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (["fold1/{n}.wav", "fold2/{n}.wav"], "no recordings in class folders"),
        (["dev_audio/{n}.wav", "eval_audio/{n}.wav"], "no recordings in class folders"),
        (["training/{n}.wav", "testing/{n}.wav"], "no recordings in class folders"),
        (["{c}/{n}.wav", "test/stray.wav"], "not like classes: test."),
        (["train/{c}/{n}.wav", "test/{c}/{n}.wav", "noise/1.wav"], "not like classes: test, train"),
        (["part1/{c}/{n}.wav", "part2/{c}/{n}.wav"], "not like classes: part1, part2"),
        (["recordings/{c}/{n}.wav"], "--data {root}/recordings"),
        (["a/b/{c}/{n}.wav"], "--data {root}/a/b"),
        (["audio/{c}/{n}.wav", "examples/1.wav"], "--data {root}/audio"),
        (["tau/audio/{n}.wav", "tau/evaluation_setup/1.wav"], "--data {root}/tau"),
    ],
)
def test_other_layouts_are_refused_with_what_to_do(patterns, message, refusal, tmp_path):
    lay_out(tmp_path, *patterns)
    assert message.format(root=tmp_path) in refusal(tmp_path)


def test_clips_in_fold_folders_with_times_in_their_sources(accepted, refusal, tmp_path):
    rows = [
        [f"{fold}{number}-{take}.wav", f"{fold}{number}", start, start + 1, fold, number, label]
        for fold in (1, 2)
        for number, label in enumerate(CLASSES)
        for take, start in enumerate((0, 0.5, 30))
    ]
    put_noise(tmp_path, *(f"audio/fold{row[4]}/{row[0]}" for row in rows), seconds=1)
    header = ["slice_file_name", "fsID", "start", "end", "fold", "classID", "class"]
    table = put_table(tmp_path / "metadata/clips.csv", [header, *rows])
    for data in (table, tmp_path):
        corpus = accepted(data, 18)
        found = [(r.label, r.group, r.start_s, r.end_s, r.sides[1]) for r in corpus.recordings]
        assert found == [(r[6], r[1], 0, None, "test" if r[4] == 1 else "train") for r in rows]
    rows = [[f"audio/fold{row[4]}/{row[0]}", *row[1:]] for row in rows]
    repaired = put_table(tmp_path / "repaired.csv", [["filename", *header[1:]], *rows])
    assert {r.end_s for r in accepted(repaired, 18).recordings} == {None}
    assert f"--data {table} or --data {repaired}" in refusal(tmp_path)


def test_audio_beside_a_folder_of_tables(accepted, tmp_path):
    rows = [[f"{f}-{n}.wav", f, n, c, 10 * f + n] for f in (1, 2) for n, c in enumerate(CLASSES)]
    put_noise(tmp_path, *(f"audio/{row[0]}" for row in rows))
    header = ["filename", "fold", "target", "category", "src_file"]
    for data in (put_table(tmp_path / "meta/list.csv", [header, *rows]), tmp_path):
        corpus = accepted(data, 6)
        assert (corpus.column("label"), corpus.folds) == (CLASSES * 2, (1, 2))
        assert corpus.column("group") == ["10", "11", "12", "20", "21", "22"]


@pytest.mark.parametrize("table", ["{side}/metadata.csv", "{side}.csv"])
def test_a_table_for_each_side(table, accepted, tmp_path):
    for side in ("train", "test"):
        put_noise(tmp_path, *(f"{side}/{n}.wav" for n in range(3)))
        rows = [[f"{n}.wav", label] for n, label in enumerate(CLASSES)]
        put_table(tmp_path / table.format(side=side), [["file_name", "label"], *rows])
    put_table(tmp_path / "sample_submission.csv", [["file", "label"], ["test/0.wav", "x"]])
    corpus = accepted(tmp_path, 6)
    assert (corpus.column("label"), len(set(corpus.column("title")))) == (CLASSES * 2, 6)
    assert all(r.sides[1] == r.path.parent.name for r in corpus.recordings)


def test_files_named_without_a_suffix_and_with_several_labels(accepted, refusal, tmp_path):
    put_noise(tmp_path, *(f"dev_audio/{n}.wav" for n in range(3)))
    put_noise(tmp_path, *(f"eval_audio/{n}.wav" for n in range(3, 6)))
    rows = [[n, f'"{label},outdoors"'] for n, label in enumerate(CLASSES)]
    table = put_table(tmp_path / "truth/dev.csv", [["fname", "labels"], *rows])
    assert "row 2 has several labels" in refusal(table)
    assert f"--data {table}" in refusal(tmp_path)
    put_table(table, [["fname", "label", "manually_verified"], [0, "dog", 1], [1, "rain", 0]])
    assert accepted(table, 2).recordings[1].path == tmp_path / "dev_audio/1.wav"


def test_a_split_in_the_third_column_of_a_list_without_a_header(accepted, tmp_path):
    rows = [[f"{s}/{c}/1.wav", n, s] for s in ("Train", "Val", "Test") for n, c in enumerate("ab")]
    put_noise(tmp_path, *(row[0] for row in rows))
    table, sides = put_table(tmp_path / "info.tsv", rows, "\t"), ("train", "validation", "test")
    assert classes_and_sides(accepted(table, 6)) == (["0", "1"], dict.fromkeys(sides, 2))
    assert not open_labelled(table).grouped
    assert f"--data {table}" in accepted(tmp_path, 6).notes[0]


def test_a_table_that_contradicts_the_folders_is_pointed_to(accepted, refusal, tmp_path):
    rows = [[f"{site}/{label}.wav", label] for site in ("north", "south") for label in CLASSES]
    put_noise(tmp_path, *(row[0] for row in rows))
    table = put_table(tmp_path / "labels.csv", [["file", "label"], *rows])
    assert f"Use --data {table}" in refusal(tmp_path)
    put_table(table, [["filename", "label", "a", "b"], *([*row, 0.3, 0.7] for row in rows)])
    assert set(accepted(tmp_path, 6).column("label")) == {"north", "south"}


def test_a_bare_name_is_never_guessed(refusal, tmp_path):
    put_noise(tmp_path, "a/1.wav", "b/1.wav", "b/2.wav")
    table = put_table(tmp_path / "list.csv", [["file", "label"], ["1.wav", "x"], ["2.wav", "y"]])
    assert f"1.wav could be {tmp_path}/a/1.wav or {tmp_path}/b/1.wav" in refusal(table)
    table = table.rename(tmp_path / "a/list.csv")
    assert open_labelled(table).recordings[1].path == tmp_path / "a/2.wav"


@pytest.mark.parametrize(
    ("name", "header"),
    [("fold1_test.csv", ["filename"]), ("fold1_test.csv", ["filename_audio", "filename_video"])],
)
def test_a_dcase_evaluation_set_is_labelled(name, header, run, cli, tmp_path):
    put_noise(tmp_path, *DCASE_CLIPS[:3], seconds=1)
    rows = [[clip, "video/1.mp4"][: len(header)] for clip in DCASE_CLIPS[:3]]
    put_table(tmp_path / "evaluation_setup" / name, [header, *rows], "\t")
    result = cli("predict", run.folder, tmp_path)
    assert [row["filename"] for row in csv.DictReader(io.StringIO(result.out))] == DCASE_CLIPS[:3]


def test_a_dcase_set_with_only_its_answers(accepted, tmp_path):
    put_noise(tmp_path, *DCASE_CLIPS[:3])
    put_table(tmp_path / "evaluation_setup/test.txt", zip(DCASE_CLIPS[:3]), "\t")
    put_table(tmp_path / "evaluation_setup/evaluate.txt", zip(DCASE_CLIPS, CLASSES), "\t")
    assert accepted(tmp_path, 3).column("label") == CLASSES
    assert [recording.name for recording in open_inputs([tmp_path])] == DCASE_CLIPS[:3]


def test_a_dcase_training_subset(tmp_path):
    rows = list(zip(DCASE_CLIPS, CLASSES * 3))
    lists = {"../meta": rows, "fold1_train": rows[:6], "fold1_evaluate": rows[6:]}
    for name, own in (lists | {"split5": rows[:3]}).items():
        put_table(tmp_path / f"evaluation_setup/{name}.csv", [["filename", "scene_label"], *own])
    corpus = open_labelled(tmp_path, settings=CorpusSettings(subset="split5"))
    assert corpus.column("title") == DCASE_CLIPS[:3] + DCASE_CLIPS[6:]
    assert classes_and_sides(corpus) == (CLASSES, {"train": 3, "test": 3})
    with pytest.raises(InputError, match=r"needs split10\.csv"):
        open_labelled(tmp_path, settings=CorpusSettings(subset="split10"))


def test_training_on_train_and_dev_folders(manifest, quick, tmp_path):
    for group in (manifest.parent / "audio").glob("*/*"):
        side = "dev" if group.name.endswith("0") else "train"
        shutil.copytree(group, tmp_path / "data" / side / group.parent.name / group.name)
    system = "logmel-mono-none-dcnn"
    run = ascnet.fit(tmp_path / "data", system=system, out=tmp_path / "run", settings=quick)
    assert run.model.labels == ["high", "low", "middle"]
    with (tmp_path / "run/predictions.csv").open() as file:
        assert Counter(row["filename"][:4] for row in csv.DictReader(file)) == {"dev/": 6}
