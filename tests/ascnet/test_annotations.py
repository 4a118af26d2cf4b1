"""Label tracks, sheets and tables of times: each names the audio that its author meant."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from ascnet.pipelines.corpora.opening import open_inputs, open_labelled
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError
from tests.corpus_files import CLASSES, put_noise, put_table, stretches

MARKS = [(start, start + 1.5, CLASSES[start % 3]) for start in (1, 3, 5)]
EXPECTED = [("field.wav", *mark) for mark in MARKS]
RAVEN = ["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"]


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A folder with an 8 s recording, and no other in its parent or the working folder."""
    put_noise(tmp_path, "survey/field.wav", seconds=8)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "survey"


@pytest.fixture
def read(cli):
    """The stretches, once `check` has read them all."""

    def call(data):
        result = cli("check", "--data", data)
        assert result.status == 0, result.err
        return stretches(open_labelled(data))

    return call


def put_sheet(path, *sheets):
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("header", "times"),
    [
        (["start", "duration"], lambda start, end: [start, end - start]),
        (["offset", "duration"], lambda start, end: [start, end - start]),
        (["onset", "offset"], lambda start, end: [start, end]),
        (["onset", "offset", "duration"], lambda start, end: [start, end, end - start]),
        (["offset", "end"], lambda start, end: [start, end]),
        (["start", "stop"], lambda start, end: [start, end]),
        (["begin", "end"], lambda start, end: [start, end]),
        (["From", "To"], lambda start, end: [f"0:0{start}", f"0:00:0{end}"]),
        (["startTime", "Length (sec)"], lambda start, end: [start, end - start]),
        (["start_ms", "End (ms)"], lambda start, end: [1000 * start, 1000 * end]),
        (["start", "end", "start_sample"], lambda start, end: [start, end, 8000 * start]),
    ],
)
def test_times_under_other_headers(header, times, root, read):
    rows = [["field.wav", *times(start, end), label] for start, end, label in MARKS]
    assert read(put_table(root / "list.csv", [["path", *header, "label"], *rows])) == EXPECTED


@pytest.mark.parametrize(
    ("header", "times", "message"),
    [
        (["start", "end"], lambda start, end: [1000 * start, 1000 * end], "list.csv row 2"),
        (["start", "end"], lambda start, end: [start, end + 4], "do not fit"),
        (["start_sample", "end_sample"], lambda start, end: [start, end], "'start_sample'"),
        (["start", "end_frame"], lambda start, end: [start, end], "'end_frame'"),
        (["offset"], lambda start, end: [start], "starts or where it ends"),
        (["time", "duration"], lambda start, end: [start, 1], "'time'"),
        (["début", "fin"], lambda start, end: [start, end], "call them start and end"),
    ],
)
def test_times_that_cannot_be_placed_stop_the_run(header, times, message, root, cli):
    rows = [["field.wav", *times(start, end), label] for start, end, label in MARKS]
    table = put_table(root / "list.csv", [["path", *header, "label"], *rows])
    result = cli("check", "--data", table)
    assert (result.status, message in result.err) == (2, True), result.err


def test_facts_about_a_whole_file_are_not_its_times(root, read):
    header = ["file", "label", "duration", "from", "to", "time", "start_date", "utc_offset"]
    row = ["field.wav", "train", 8, "Oslo", "Bergen", "12:30", "2026-05-01", 2]
    assert read(put_table(root / "list.csv", [header, row])) == [("field.wav", 0, None, "train")]


def test_a_header_is_never_thrown_away(root, read, cli):
    rows = [["audio", "site", "label"], ["field.wav", "site1", "rain"]]
    assert read(put_table(root / "list.tsv", rows, "\t")) == [("field.wav", 0, None, "rain")]
    rows[0][2] = "kind"
    result = cli("check", "--data", put_table(root / "list.tsv", rows, "\t"))
    assert (result.status, "site, kind" in result.err) == (2, True)


@pytest.mark.parametrize(
    "name", ["field.txt", "field.wav.txt", "Field_labels.txt", "../tracks/field.txt"]
)
def test_an_audacity_track_alone_or_in_a_folder(name, root, read):
    extras = [["\\", 100.0, 2000.0], [7, 7, "a point"], [7, 8, ""], [0, 0.5, "unknown"]]
    track = put_table(root / name, MARKS[:1] + extras + MARKS[1:], "\t")
    assert read(track) == read(track.parent) == EXPECTED
    track.write_bytes(track.read_text().replace(".", ",").replace("\n", "\r\n").encode("utf-16"))
    assert read(track) == EXPECTED


@pytest.mark.parametrize("line", ["2.5 3.5 dog", "#VALUE!\t3\tdog", "\t3\tdog", '2\t3\t"dog'])
def test_no_line_of_a_track_is_lost_silently(line, root):
    (root / "field.txt").write_text(f"0.5\t1\train\n{line}\n6\t7\train\n")
    with pytest.raises(InputError, match=r"field\.txt row 2"):
        open_labelled(root / "field.txt")


def test_tracks_beside_recordings_outrank_the_folders_names(root, read):
    put_noise(root, "north/a.wav", "south/a.wav", "south/untouched.wav", seconds=8)
    for name in ("field", "north/a", "south/a"):
        put_table(root / f"{name}.txt", [[1, 2, "silence"], [3, 4, name[:5]]], "\t")
    assert len(read(root)) == 6
    corpus = open_labelled(root)
    assert [(r.name, r.label) for r in corpus.recordings if r.label != "silence"] == [
        ("field.wav", "field"),
        ("north/a.wav", "north"),
        ("south/a.wav", "south"),
    ]
    assert "south/untouched.wav" in corpus.notes[-1]


@pytest.mark.parametrize(
    ("name", "header", "cells"),
    [
        ("field.Table.1.selections.txt", ["Annotation"], []),
        ("raven.txt", ["Begin File", "Annotation"], ["field.wav"]),
        ("raven.txt", ["filename", "label"], ["field.wav"]),
        ("raven.txt", ["Delta Time (s)", "Begin Path", "Species"], [1.5, r"D:\May\field.wav"]),
    ],
)
def test_a_raven_table_alone_or_in_a_folder(name, header, cells, root, read):
    rows = [
        [number, view, 1, start, end, *cells, label]
        for number, (start, end, label) in enumerate(MARKS)
        for view in ("Waveform 1", "Spectrogram 1")
    ]
    assert read(put_table(root / name, [RAVEN + header, *rows], "\t")) == read(root) == EXPECTED


def test_ravens_clock_runs_on_across_files(root, read):
    put_noise(root, "next.wav", seconds=20)
    header = [*RAVEN, "Begin File", "Annotation", "File Offset (s)"]
    rows = [[1, "", 1, 1, 2, "field.wav", "dog", 1], [2, "", 1, 11, 13, "next.wav", "rain", 3]]
    table = put_table(root / "raven.txt", [header, *rows], "\t")
    assert read(table) == [("field.wav", 1, 2, "dog"), ("next.wav", 3, 5, "rain")]
    put_table(table, [row[:-1] for row in (header, *rows)], "\t")
    with pytest.raises(InputError, match="add the measurement File Offset"):
        open_labelled(table)


def test_a_sheet_reads_as_it_shows(root, read):
    rows = [
        ["May survey"],
        [],
        [None, "File", "Start", "End", "Label"],
        [None, "field.wav", 1, 2.5, 7],
        [None, "field.wav", datetime.time(0, 0, 3), datetime.timedelta(seconds=4.5), 7.0],
        [None, "field.wav", datetime.time(0, 5), "0:06.5", "łąka"],
    ]
    workbook = openpyxl.load_workbook(put_sheet(root / "list.xlsx", [["Notes"]], rows))
    workbook.worksheets[-1]["C6"].number_format = "h:mm"  # what Excel makes of a typed 0:05
    workbook.save(root / "list.xlsx")
    expected = [(*one[:3], label) for one, label in zip(EXPECTED, ["7", "7", "łąka"])]
    assert read(root / "list.xlsx") == read(root) == expected


def test_sheets_that_are_refused(root, monkeypatch):
    rows = [["file", "label"], ["field.wav", "dog"]]
    with pytest.raises(InputError, match="several sheets"):
        open_labelled(put_sheet(root / "list.xlsx", rows, rows))
    with pytest.raises(InputError, match="row 2: label '#N/A' is a formula that failed"):
        open_labelled(put_sheet(root / "list.xlsx", [rows[0], ["field.wav", "#N/A"]]))
    for limit in ("SHEET_CELLS", "SHEET_BYTES"):
        monkeypatch.setattr(limits, limit, 3)
        with pytest.raises(InputError, match="limit for a workbook"):
            open_labelled(put_sheet(root / "list.xlsx", rows))


def test_merged_group_cells_are_refused(root, cli):
    rows = [[f"{n}.wav", "dog", "" if n % 3 else f"site{n}"] for n in range(6)]
    result = cli("check", "--data", put_table(root / "a.csv", [["file", "label", "group"], *rows]))
    assert (result.status, "group is empty in a.csv row 3, a.csv row 4" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("header", "cells", "classes"),
    [
        ([], [], ["=x", "silence", "unknown"]),
        (["p(label)", "stop"], [0.25, 0.75], ["=x"]),
        (["dog", "silence"], [0.25, 0.75], ["=x", "silence"]),
        (["quality", "wind"], [0.25, 0.5], ["=x", "silence", "unknown"]),
    ],
)
def test_which_rows_have_no_class(header, cells, classes, root):
    labels = ["'=x", "silence", "unknown"]
    rows = [[f"{n}.wav", label, *cells] for n, label in enumerate(labels)]
    table = put_table(root / "list.csv", [["filename", "label", *header], *rows])
    assert open_labelled(table).column("label") == classes
    put_table(table, [["filename", "label", *header], rows[0], ["9.wav", "[Silence]", *cells]])
    assert open_labelled(table).column("label") == ["=x"]


def test_rows_without_a_label_stop_only_training(root):
    rows = [["file", "label"], ["field.wav", "dog"], ["new.wav", ""]]
    table = put_table(root / "list.csv", rows)
    assert len(open_inputs([table])) == 2
    scored = open_labelled(table, strict=False)
    assert (scored.column("label"), "Left out 1 " in scored.notes[0]) == (["dog"], True)
    with pytest.raises(InputError, match=r"label is empty in list\.csv row 3"):
        open_labelled(table)


@pytest.mark.parametrize(("form", "out"), [("csv", "out/all.csv"), ("audacity", "out/day.txt")])
def test_a_timeline_from_predict_is_a_corpus(form, out, run, tone, root, read, cli):
    sound = np.concatenate([tone("low", 1, seconds=4), tone("high", 2, seconds=4)])
    soundfile.write(root / "day.wav", sound, 16_000)
    (root.parent / "out").mkdir()
    options = ["--timeline", "--format", form, "--out", out]
    assert cli("predict", run.folder, "survey/day.wav", *options).status == 0
    assert read(out) == [("day.wav", 0, 4, "low"), ("day.wav", 4, 8, "high")]


CELLS = st.sampled_from(
    [
        *RAVEN,
        *["filename", "label", "group", "fold", "split", "offset", "duration", "end", "confidence"],
        *["File Offset (s)", "Begin Path", "field.wav", "../x.wav", "/", "C:", "dog", "unknown"],
        *[
            "",
            "0",
            "1",
            "0.5",
            "2,5",
            "1:02",
            "1e400",
            "²",
            "train",
            "\\",
            "#",
            '"',
            "\0",
            "\ud7ff",
        ],
    ]
)
ROWS = st.lists(st.lists(CELLS, min_size=1, max_size=6), max_size=5)
HEADERS = st.sampled_from(
    [[], [[0, 1, "dog"]], [[*RAVEN, "Annotation"]], [["file", "offset", "duration", "label"]]]
)


def assert_sound_or_refused(path):
    try:
        corpus = open_labelled(path)
    except InputError as error:
        assert path.name in str(error)
    else:
        for one in corpus.recordings:
            assert one.label and one.name and 0 <= one.start_s < (one.end_s or 1e10)


@given(HEADERS, ROWS, st.sampled_from(",;\t"))
def test_fuzzed_tables_and_tracks(tmp_path_factory, header, rows, delimiter):
    folder = tmp_path_factory.getbasetemp() / "fuzzed" / "tracks"
    put_noise(folder, "field.wav")
    assert_sound_or_refused(put_table(folder / "field.txt", header + rows, delimiter))


@given(st.integers(0, 10**6), st.integers(0, 10**6), st.binary(max_size=8))
def test_fuzzed_sheets(tmp_path_factory, member, place, junk):
    folder = tmp_path_factory.getbasetemp() / "fuzzed" / "sheets"
    if not (clean := folder / "clean.xlsx").exists():
        put_noise(folder, "field.wav")
        put_sheet(clean, [["file", "start", "end", "label"], *EXPECTED])
    with zipfile.ZipFile(clean) as whole, zipfile.ZipFile(folder / "list.xlsx", "w") as damaged:
        names = whole.namelist()
        for name in names:
            data = whole.read(name)
            if name == names[member % len(names)]:
                data = data[: place % len(data)] + junk + data[place % len(data) + 4 :]
            damaged.writestr(name, data)
    assert_sound_or_refused(folder / "list.xlsx")
