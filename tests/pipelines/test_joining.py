"""Several sources as one corpus, and the settings that choose its classes and groups."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.joining import join
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.settings import CorpusSettings
from ascnet.pipelines.corpora.times import check_times
from ascnet.pipelines.support.errors import InputError
from tests.corpus_files import put_noise, put_table, stretches


@pytest.fixture
def folded(tmp_path):
    put_noise(tmp_path, "a.wav", "b.wav", "c.wav", seconds=8)
    rows = [["a.wav", "Dog", "North", 1], ["b.wav", "St. Paul", "south", 2]]
    return put_table(tmp_path / "first.csv", [["file", "label", "group", "fold"], *rows])


def test_folders_with_the_same_names(tmp_path):
    put_noise(tmp_path, "a/dog/x/1.wav", "a/dog/x/2.wav", "a/rain/1.wav", "b/Dog/X/1.wav")
    put_noise(tmp_path, "b/rain/1.wav")
    corpus = open_labelled([tmp_path / "a", tmp_path / "b"])
    assert corpus.column("label") == ["dog", "dog", "rain", "dog", "rain"]
    assert corpus.column("group") == ["x", "x", "", "x", ""]
    assert corpus.column("title")[2:] == ["a/rain/1.wav", "b/Dog/X/1.wav", "b/rain/1.wav"]


def test_later_labels_win_and_stay_on_their_side(folded, tmp_path):
    rows = [[tmp_path / "a.wav", "rain", 2, 3], [tmp_path / "b.wav", "rain", 5, 8]]
    rows = [["filename", "label", "start", "end"], *rows, [tmp_path / "c.wav", "rain", 0, 1]]
    corpus = open_labelled([folded, put_table(tmp_path / "downloads/later.csv", rows)])
    assert stretches(corpus) == [
        ("a.wav", 0, 2, "Dog"),
        ("a.wav", 3, None, "Dog"),
        ("a.wav", 2, 3, "rain"),
        ("b.wav", 0, 5, "St. Paul"),
        ("b.wav", 5, 8, "rain"),
        ("c.wav", 0, 1, "rain"),
    ]
    assert [(r.group, r.sides[1], r.sides[2]) for r in corpus.recordings] == [
        *[("North", "test", "train")] * 3,
        *[("south", "train", "test")] * 2,
        ("", "train", "train"),
    ]
    assert {r.name for r in corpus.recordings} == {"a.wav", "b.wav", "c.wav"}
    assert "only train" in corpus.notes[-1]


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("split", ["train", "test"], "has folds 1, 2, but .* one split"),
        ("fold", [2, 1], "two folds"),
    ],
)
def test_conflicting_folds_are_refused(column, values, message, folded, tmp_path):
    rows = [["file", "label", column], *zip(["a.wav", "c.wav"], "xy", values)]
    with pytest.raises(InputError, match=message):
        open_labelled([folded, put_table(tmp_path / "later.csv", rows)])


SPANS = st.lists(st.integers(0, 30), min_size=2, unique=True).map(sorted)


@given(st.lists(SPANS, min_size=2, max_size=4))
def test_each_second_has_the_last_label_given_to_it(tmp_path_factory, sources):
    path, corpora, expected = tmp_path_factory.getbasetemp() / "day.wav", [], {}
    for number, times in enumerate(sources):
        spans = list(zip(times[::2], times[1::2]))
        rows = (Recording(path, "day.wav", str(number), "", *span) for span in spans)
        corpora.append(Corpus(str(number), tuple(rows)))
        expected |= {second: str(number) for span in spans for second in range(*span)}
    found = [(s, r.label) for r in join(corpora).recordings for s in range(r.start_s, r.end_s)]
    assert sorted(found) == sorted(expected.items())


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({"rename": {"dog": "hound"}}, ["hound", "St. Paul"]),
        ({"rename": {"st": {" paul": "DOG"}}}, ["Dog", "Dog"]),
        ({"rename": {"dog": "st. paul", "st. paul": "dog"}}, ["st. paul", "dog"]),
        ({"leave_out": "dog"}, ["St. Paul"]),
        ({"rename": {"dog": 7}, "leave_out": [7]}, ["St. Paul"]),
    ],
)
def test_classes_are_renamed_merged_and_left_out(settings, labels, folded):
    assert open_labelled(folded, settings=CorpusSettings(**settings)).column("label") == labels


def test_an_unknown_class_is_named_unless_the_settings_are_another_corpus(folded):
    settings = CorpusSettings(rename={"dogs": "hound"})
    with pytest.raises(InputError, match="Did you mean 'dog'"):
        open_labelled(folded, settings=settings)
    assert open_labelled(folded, "", settings, strict=False).column("label")[0] == "Dog"


def test_a_pattern_need_not_match_every_name(folded):
    corpus = open_labelled(folded, "^a")
    assert (corpus.column("group"), "match 1 of" in corpus.notes[0]) == (["a", "south"], True)
    with pytest.raises(InputError, match="does not match"):
        open_labelled(folded, "^z")
    assert open_labelled(folded, "^z", strict=False).column("group") == ["North", "south"]


def test_an_end_may_be_rounded_up_but_no_more(tmp_path):
    def check(start, end, length):
        check_times([Recording(tmp_path, "a.wav", start_s=start, end_s=end)], [length])

    check(0, 60, 59.4)
    for times in ((0, 60, 58), (0.5, 1.5, 1), (9, None, 8)):
        with pytest.raises(InputError, match="do not fit"):
            check(*times)


def test_a_length_that_the_header_only_estimates_is_measured(tmp_path):
    put_noise(tmp_path, "a.wav", seconds=8)
    check_times([Recording(tmp_path / "a.wav", "a.wav", start_s=6, end_s=8)], [0])
    with pytest.raises(InputError, match="the file lasts 8 s"):
        check_times([Recording(tmp_path / "a.wav", "a.wav", start_s=9, end_s=10)], [0])
