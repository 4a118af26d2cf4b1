import csv
import hashlib
import os
import random
import uuid
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascnet.pipelines.corpora.names import FoundGroups, find_groups
from ascnet.pipelines.corpora.splits import grouped_folds, link

CLASSES = ("dog", "rain", "siren")
WORDS = ("kitchen", "garden", "harbour", "market", "bridge", "cellar", "école", "公园")


def corpus(pattern, places=8, days=3, takes=4, classes=CLASSES):
    """Names, labels, and the (place, day) of each, with every class at every place."""
    rows = list(product(classes, range(places), range(days), range(takes)))
    serials = random.Random(0).sample(range(10_000, 999_999), len(rows))
    names = [
        f"{label}/"
        + pattern.format(
            c=label,
            k=classes.index(label),
            p=place + 1,
            word=WORDS[place % 8],
            condition=("morning", "noon", "night")[day % 3],
            unix=1_778_740_200 + 86_400 * day + 600 * take,
            letter="ABCDEFGH"[place % 8],
            source=7061 + 131 * place,
            d=14 + day,
            h=f"{6 + take:02}",
            t=take + 1,
            n=day * takes + take + 1,
            i=index % (len(rows) // len(classes)) + 1,
            id=serial,
            hash=hashlib.sha1(str(serial).encode()).hexdigest(),
            uuid=uuid.uuid5(uuid.NAMESPACE_OID, str(serial)),
        )
        for index, ((label, place, day, take), serial) in enumerate(zip(rows, serials))
    ]
    return names, [row[0] for row in rows], [row[1:3] for row in rows]


def in_folders(names):
    return find_groups(names, [name.split("/")[0] for name in names])


def assert_same_groups(found, truth):
    assert all(found)
    assert len(set(found)) == len(set(truth)) == len(set(zip(found, truth)))


def assert_five_usable_folds(groups, labels):
    parts = grouped_folds(labels, link(groups), 5, seed=0).tolist()
    assert set(zip(parts, labels)) == set(product(range(5), labels))


@pytest.mark.parametrize(
    "pattern",
    [
        "{id}__site{p}__take{n}.wav",
        "{id}__{word}__{c}-barking-{t}.wav",
        "{id}__dj_{word}-99__{c}.wav",
        "{id}__{source}__{c}.wav",
        "{source}{d}__{word}__{c}_part{t}.wav",
        "{source}-{k}-{d}-{t}.wav",
        "{c}-{word}-{source}{d}-{id}-a.wav",
        "a{p:03}_{n}0_{n}9.wav",
        "SITE{p}_202605{d}_{h}3000.wav",
        "S4A0{source}_202605{d}_{h}3000.wav",
        "SM30{source}__0__202605{d}_{h}3000.wav",
        "24F319055FDF{source}_202605{d}_{h}3000.WAV",
        "{p}_202605{d}_{h}3000.wav",
        "202605{d}_{h}3000_{word}.wav",
        "2026-05-{d}T{h}-30-00Z_site_{letter}.flac",
        "{word}/202605{d}_{h}3000.WAV",
        "202605{d}/{word}_{h}3000.WAV",
        "2026/{d}/S4A0{source}_202605{d}_{h}3000.wav",
        "ZOOM{p:04}_Tr{n}.WAV",
        "REC{p:03}_part{n}.wav",
        "Recording {p}-{n}.m4a",
        "{word} ({n}).wav",
        "{word}_{n:02}.wav",
        "{word}_site_{n:02}.wav",
        "{letter}_{n}.wav",
        "{c}_{word}_{n}.wav",
        "{c}s_{word}_{n}.wav",
        "{c}_{p}_{n}.wav",
        "{k}_{word}_{n}.wav",
        "project_x_{word}_{n}.wav",
        "{i:04}_{word}.wav",
        "{i:04}_p{p}.wav",
        "{i:04}_field_{word}.wav",
        "{n:02}_{word}.wav",
        "take{n}_site{p}.wav",
        "{uuid}_{word}.wav",
        "XC{id}_{word}.mp3",
        "{p:02}_{id}.wav",
        "{source}_{word}{t}_{d}.wav",
        "audio/fold{t}/{word}/{n}.wav",
        "batch{t}/{word}_{n}.wav",
        "{source}/{d}/{t}.flac",
        "{word}{n}.wav",
        "Site{p}Take{n}.wav",
        "TASCAM_{p:04}S{n}.wav",
        "{condition}_{word}_{n}.wav",
    ],
)
def test_the_place_is_found_wherever_the_name_holds_it(pattern):
    names, labels, truth = corpus(pattern)
    assert_same_groups(find_groups(names, labels).groups, [place for place, _ in truth])


@pytest.mark.parametrize(
    ("pattern", "recorders"),
    [
        ("202605{d}_{h}3000.WAV", 1),
        ("202605{d}{h}3000.wav", 1),
        ("2605{d}-{h}3000.WAV", 1),
        ("2026-05-{d} {h}.30.00.m4a", 1),
        ("{d}-05-2026 {h}h30.m4a", 1),
        ("WhatsApp Audio 2026-05-{d} at {h}.30.00.opus", 1),
        ("AUD-202605{d}-WA{id}.opus", 1),
        ("{i:04}_202605{d}.wav", 1),
        ("{unix}.wav", 1),
        ("node{p}-{unix}000.wav", 2),
        ("202605{d}_063000_Tr{t}.wav", 1),
        ("SITE{p}_202605{d}_{h}3000.wav", 1),
        ("SITE{p}_202605{d}_{h}3000.wav", 2),
        ("S4A0{source}_202605{d}_{h}3000.wav", 2),
        ("{word}/202605{d}_{h}3000.WAV", 2),
    ],
)
def test_too_few_recorders_are_split_by_day_and_never_by_the_hour(pattern, recorders):
    names, labels, truth = corpus(pattern, places=recorders, days=6)
    assert_same_groups(find_groups(names, labels).groups, truth)


@pytest.mark.parametrize(
    "pattern",
    [
        "{c}_{i:03}.wav",
        "{c}{i}.wav",
        "{c}s_{i:03}.wav",
        "{c} ({i}).wav",
        "{c}.{i:05}.wav",
        "{i:03}.wav",
        "{i:03}_{c}.wav",
        "{i:03}_44100_16bit.wav",
        "{k}_{i}.wav",
        "audio_{i}.wav",
        "Recording {i}.m4a",
        "Aufnahme {i}.m4a",
        "Aufnahme{i}.m4a",
        "ZOOM{i:04}.WAV",
        "site1_{i}.wav",
        "{id}.wav",
        "{id}_{t}.wav",
        "{id}_take{t}.wav",
        "{id}-{letter}.wav",
        "{id}__alice__{c}.wav",
        "{hash}.wav",
        "{uuid}.wav",
        "20260514_{i:02}.wav",
        "fold{t}/{i}.wav",
        "{h}.{p:02}.{d}.wav",
    ],
)
def test_counters_classes_and_constants_are_not_groups(pattern):
    names, labels, _ = corpus(pattern)
    assert find_groups(names, labels) == FoundGroups([""] * len(names), "")


def test_counters_of_several_kinds_and_splits_are_not_groups():
    kinds = ("Recording {}.m4a", "audio_{}.wav", "clip{}.wav", "train/{}.wav", "test/{}.wav")
    names = [f"{c}/{kind.format(n)}" for c, kind, n in product(CLASSES, kinds, range(20))]
    assert not any(in_folders(names).groups)


def test_a_stray_name_does_not_turn_a_constant_into_a_group():
    names, _, _ = corpus("site1_{i}.wav")
    assert not any(in_folders([*names, "dog/Recording 1.m4a", "rain/drizzle.wav"]).groups)


def test_prolific_recordists_stay_whole_among_names_of_other_shapes():
    uploads = {
        "bus": {"kev_d": 80, "kev_b": 6, "a-b-3": 5, "bus": 3, "solo": 1},
        "tram": {"kev_d": 10, "tram_fan_77": 60, "a-b-3": 9, "1969": 2},
    }
    rows = [(c, user) for c in uploads for user, count in uploads[c].items() for _ in range(count)]
    names = [f"{c}/{5000 + n}__{user}__{c}-passing-{n % 4}.wav" for n, (c, user) in enumerate(rows)]
    others = [f"bus/bus{n}.wav" for n in range(9)] + [f"tram/Recording {n}.m4a" for n in range(9)]
    found = in_folders(names + others)
    assert found.groups == [user for _, user in rows] + [""] * 18
    assert found.description == (
        "Found 7 groups in the names of 176 of 194 recordings: "
        "'kev_d' in 5000__kev_d__bus-passing-0.wav."
    )


def test_each_class_may_have_its_own_scheme():
    dogs, _, places = corpus("{word}_{n}.wav", classes=("dog",))
    rains, _, days = corpus("202605{d}_{h}3000.WAV", places=1, days=6, classes=("rain",))
    sirens = [f"siren/wail_{n}.wav" for n in range(30)]
    groups = in_folders(dogs + rains + sirens).groups
    assert_same_groups(groups[:-30], [place for place, _ in places] + days)
    assert not any(groups[-30:])


def test_copies_and_variants_join_their_original():
    names = [f"{c}/{c}_{n}.wav" for c, n in product(CLASSES, range(40))]
    copies = [
        "dog/take.wav",
        "dog/take - Copy.wav",
        "dog/take - Copy (2).wav",
        "dog/dog_7 copy.wav",
    ]
    groups = dict(zip(names + copies, in_folders(names + copies).groups))
    assert {name: group for name, group in groups.items() if group} == {
        **dict.fromkeys(copies[:3], "take"),
        **dict.fromkeys(["dog/dog_7.wav", copies[3]], "7"),
    }
    rows = list(product(range(1, 30), ("", "_pitch", "_noise", "_stretch")))
    names = [f"{c}/{c}_{n}{variant}.wav" for c in CLASSES for n, variant in rows]
    assert_same_groups(in_folders(names).groups, [n for n, _ in rows] * 3)


def test_a_speaker_with_one_file_in_each_class_is_a_group():
    names = [f"{c}/{word}_{c}.wav" for c, word in product(CLASSES, WORDS)]
    assert in_folders(names).groups == list(WORDS) * 3


def test_a_hashed_speaker_with_one_file_in_each_class_is_a_group():
    speakers = [f"{0x1BF01F91 * n:x}" for n in range(1, 9)]
    names = [f"{c}/{speaker}_nohash_0.wav" for c, speaker in product(CLASSES, speakers)]
    assert in_folders(names).groups == speakers * 3


def test_three_sites_are_enough_whatever_words_describe_their_sounds():
    names, labels, truth = corpus("{word}_{c}{condition}_{t}.wav", places=3)
    assert_same_groups(find_groups(names, labels).groups, [place for place, _ in truth])


def test_a_source_stays_whole_where_it_crosses_a_fold_number():
    rows = [
        (c, 1000 * k + s, take) for k, c in enumerate(CLASSES) for s in range(30) for take in "AB"
    ]
    names = [f"{c}/{source % 5 + 1}-{source}-{take}.ogg" for c, source, take in rows]
    groups = in_folders([*names, "rain/4-0-A.ogg"]).groups
    assert groups == [str(source) for _, source, _ in rows] + ["0"]


@pytest.mark.parametrize("pattern", ["SITE{k}_202605{d}_{h}3000.wav", "REC00{k}_part{n}.wav"])
def test_a_class_plainly_from_one_place_is_left_untested_and_the_sentence_says_so(pattern):
    names, labels, _ = corpus(pattern, places=1, days=6)
    found = find_groups(names, labels)
    assert_same_groups(found.groups, labels)
    assert "cannot be tested (dog, rain, siren)" in found.description


def test_a_class_on_one_recorder_is_split_by_day_and_the_sentence_says_so():
    names, labels, truth = corpus("S4A0123{k}_202605{d}_{h}3000.wav", places=1, days=6)
    found = find_groups(names, labels)
    assert_same_groups(found.groups, list(zip(labels, truth)))
    assert "a recorder to itself (dog, rain, siren)" in found.description


def test_rows_of_one_file_count_once_and_share_its_group():
    rows = list(product(range(6), range(3), CLASSES))
    labels = [label for *_, label in rows]
    assert not any(find_groups([f"{place}{n}.wav" for place, n, _ in rows], labels).groups)
    found = find_groups([f"{WORDS[place]}_{n}.wav" for place, n, _ in rows], labels)
    assert found.groups == [WORDS[place] for place, *_ in rows]
    assert found.description == "Found 6 groups in the file names: 'bridge' in bridge_0.wav."


def test_case_and_unicode_form_do_not_part_a_group():
    names, labels, _ = corpus("{word}_{n}.wav")
    groups = find_groups([*names, "dog/E\u0301COLE-99.WAV"], [*labels, "dog"]).groups
    assert groups[-1] == "école"


PIECES = [*"_-/ .", "__", "dog", "site", "take", "oslo", "1", "02", "20260514", "a", " - Copy"]
ROWS = st.tuples(
    st.lists(st.sampled_from(PIECES), max_size=7).map("".join), st.sampled_from(CLASSES)
)


@given(st.lists(ROWS, max_size=30), st.randoms())
def test_any_names_give_the_same_groups_in_any_order(rows, shuffler):
    def found(rows):
        result = find_groups([name for name, _ in rows], [label for _, label in rows])
        return sorted(zip(rows, result.groups, strict=True)), result.description

    assert found(rows) == found(shuffler.sample(rows, len(rows)))


@pytest.mark.skipif("ASCNET_TEST_DATA" not in os.environ, reason="needs real corpora")
@pytest.mark.parametrize(
    ("table", "delimiter", "label", "group"),
    [
        ("esc10.csv", ",", "label", "group"),
        ("esc20.csv", ",", "label", "group"),
        ("tut2016/clips.csv", ",", "label", "group"),
        ("tau2019-lists/meta.csv", "\t", "scene_label", "identifier"),
        ("tau2020-mobile-lists/meta.csv", "\t", "scene_label", "identifier"),
    ],
)
def test_published_groups_stay_whole(table, delimiter, label, group):
    with (Path(os.environ["ASCNET_TEST_DATA"]) / table).open() as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    labels, truth = [row[label] for row in rows], [row[group] for row in rows]
    groups = find_groups([row["filename"] for row in rows], labels).groups
    assert all(groups)
    assert len(set(zip(truth, groups))) == len(set(truth))
    assert_five_usable_folds(groups, labels)
