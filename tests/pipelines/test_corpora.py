import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascnet.pipelines.corpora.opening import open_inputs, open_labelled
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError
from tests.corpus_files import put_noise

CLEAN = "filename,label,group,fold\na/1.wav,NA,x,1\na/2.wav,001,y,2\nb/é.wav,café/restaurant,z,1\n"
EXPECTED = [
    ("a/1.wav", "NA", "x", "test"),
    ("a/2.wav", "001", "y", "train"),
    ("b/é.wav", "café/restaurant", "z", "test"),
]


@pytest.fixture
def tmp_path(tmp_path):
    """A level down, since bare names are looked for under a table's parent too."""
    (tmp_path / "corpus").mkdir()
    return tmp_path / "corpus"


def opened(folder, contents):
    (folder / "list.csv").write_bytes(
        contents if isinstance(contents, bytes) else contents.encode()
    )
    return open_labelled(folder / "list.csv")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n,,,\n", ",\n", ",extra\n")),
        "My recordings, spring 2026\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("filename,label", " File Name ,Scene Label"),
        CLEAN.replace("a/", "a\\"),
        CLEAN.replace(",1\n", ",1.0\n"),
        CLEAN + CLEAN,
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, contents):
    recordings = opened(tmp_path, contents).recordings
    assert [(r.name, r.label, r.group, r.sides[1]) for r in recordings] == EXPECTED
    assert recordings[0].path == tmp_path / "a" / "1.wav"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("filename,label\na.wav,x\nb.wav,\n", "label is empty in list.csv row 3"),
        ("filename,label\na.wav,x\n./a.wav,y\n", "two labels.*row 2 and list.csv row 3"),
        ("filename,label\na.wav,x,y\n", "row 2 has more cells"),
        ('filename,label\na.wav,"x\nb.wav,y\n', "row 2 opens a quote"),
        ("filename,label,fold\na.wav,x,one\n", "row 2: fold 'one'"),
        ("filename,label,split\na.wav,x,spare\n", "row 2: split 'spare'"),
        ("filename,label,start,end\na.wav,x,5,2\n", "row 2: end"),
        ('filename,label,start\na.wav,x,"1,234"\n', "decimal or thousands"),
        ("filename,class,scene\na.wav,x,y\n", "could each be 'label'"),
        ("filename,kind\na.wav,x\n", "no labels"),
        ("name,label,a\nb,x,c\n", "no 'filename' column"),
        ("filename,label\n", "lists no recordings"),
    ],
)
def test_a_faulty_manifest_is_refused_with_its_row(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, contents)


def test_limits(tmp_path, monkeypatch):
    for name, message in (
        ("CLASSES", "3 classes"),
        ("TABLE_ROWS", "more rows"),
        ("TABLE_BYTES", "larger"),
    ):
        monkeypatch.setattr(limits, name, 2)
        with pytest.raises(InputError, match=message):
            opened(tmp_path, CLEAN)


def test_spellings_of_a_label_or_group_are_one(tmp_path, capsys):
    corpus = opened(
        tmp_path, "filename,label,group\n1.wav,City Park,a\n2.wav,city  park,A\n3.wav,City Park,a\n"
    )
    assert (set(corpus.column("label")), set(corpus.column("group"))) == ({"City Park"}, {"a"})
    assert "count as 'City Park'" in capsys.readouterr().err


def test_stretches_of_a_file(tmp_path):
    rows = f"filename;label;start;end\n{tmp_path}/a.wav;x;0;2,5\n{tmp_path}/a.wav;y;1:00;1:01:00\n"
    first, second = opened(tmp_path, rows).recordings
    assert (first.end_s, second.start_s, second.end_s) == (2.5, 60, 3660)
    assert first.path == second.path == tmp_path / "a.wav"


def test_a_typed_accent_finds_a_decomposed_file_name(tmp_path):
    touch(tmp_path, unicodedata.normalize("NFD", "b/é.wav"))
    assert opened(tmp_path, CLEAN).recordings[2].path.exists()


@given(
    st.text('a.wv1,;\t"\n\r\0:\\# é', max_size=60),
    st.sampled_from(["", "filename,label,start,fold\n"]),
)
def test_fuzzed_manifests_give_a_corpus_or_a_message(tmp_path_factory, body, header):
    folder = tmp_path_factory.getbasetemp() / "fuzzed manifests" / "corpus"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        corpus = opened(folder, header + body.replace("w", "x.wav"))
    except InputError as error:
        assert "list.csv" in str(error)
    else:
        assert all(recording.label and recording.name for recording in corpus.recordings)


def test_class_folders(tmp_path):
    root = tmp_path / "root"
    touch(root, "tram/1.WAV", "park é/1.wav", "park é/site 1/deep/2.flac", "park é/site 1/3.mp3")
    touch(root, ".DS_Store", "tram/._1.wav", "__MACOSX/tram/1.wav", "tram/README.txt", "docs/a.md")
    touch(tmp_path, "elsewhere/4.wav")
    (root / "empty").mkdir()
    os.symlink(tmp_path / "elsewhere", root / "bus")
    os.symlink(root, root / "tram" / "loop")
    assert [(r.label, r.group) for r in open_labelled(root).recordings] == [
        ("bus", ""),
        ("park é", ""),
        ("park é", "site 1"),
        ("park é", "site 1"),
        ("tram", ""),
    ]
    assert open_labelled(root, r"(\d)\.").column("group") == ["4", "1", "3", "2", "1"]


def test_train_and_test_folders_are_a_split_not_classes(tmp_path):
    touch(tmp_path, "train/a/1.wav", "train/b/1.wav", "Test/a/2.wav")
    corpus = open_labelled(tmp_path)
    assert [(r.label, r.sides[1]) for r in corpus.recordings] == [
        ("a", "test"),
        ("a", "train"),
        ("b", "train"),
    ]


def test_dcase_2016_lists_have_no_header(tmp_path):
    rows = [
        "audio/a001_0_30.wav\tcafe/restaurant\n",
        "audio/a001_30_60.wav\tcafe/restaurant\n",
        "audio/b002_0_30.wav\tpark\n",
    ]
    (tmp_path / "evaluation_setup").mkdir()
    (tmp_path / "meta.txt").write_text("".join(rows))
    (tmp_path / "evaluation_setup/fold1_train.txt").write_text(rows[0])
    (tmp_path / "evaluation_setup/fold1_test.txt").write_text("audio/b002_0_30.wav\n")
    found = [(r.label, r.group, r.sides.get(1)) for r in open_labelled(tmp_path).recordings]
    assert found == [
        ("cafe/restaurant", "a001", "train"),
        ("cafe/restaurant", "a001", None),
        ("park", "b002", "test"),
    ]


def test_a_challenge_test_set_can_be_labelled_but_not_trained_on(tmp_path):
    (tmp_path / "evaluation_setup").mkdir()
    (tmp_path / "evaluation_setup/test.csv").write_text("filename\naudio/0.wav\naudio/1.wav\n")
    assert [recording.name for recording in open_inputs([tmp_path])] == [
        "audio/0.wav",
        "audio/1.wav",
    ]
    with pytest.raises(InputError, match="no labels"):
        open_labelled(tmp_path)


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("café 👩‍💻 ✅", "utf-8"),
        ("公园", "utf-8"),
        ("forêt enneigée", "cp1252"),
        ("Straße", "cp1252"),
        ("городской парк", "cp1251"),
        ("łąka śródmiejska", "cp1250"),
        ("δρόμος και πάρκο", "cp1253"),
        ("図書館のカフェ", "cp932"),
        ("公园", "utf-16"),
        ("公园", "utf-16-le"),
    ],
)
def test_labels_stay_as_typed_in_any_encoding(tmp_path, label, encoding):
    assert opened(tmp_path, f"filename,label\na.wav,{label}\n".encode(encoding)).column(
        "label"
    ) == [label]


def test_a_recording_without_a_suffix_is_found(tmp_path):
    put_noise(tmp_path, "dog/1.wav", "rain/1.wav")
    (tmp_path / "dog/1.wav").rename(tmp_path / "dog/REC001")
    assert open_labelled(tmp_path).column("title") == ["dog/REC001", "rain/1.wav"]
    assert len(open_inputs([tmp_path])) == 2
