import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from ascnet import compute_features
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora import survey
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.features import extraction
from ascnet.pipelines.features.catalogue import FeatureSettings, map_spec
from ascnet.pipelines.features.maps import MapStore
from ascnet.pipelines.support import memo

CLIP = ClipFormat(16_000, 8000, 1)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCNET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(survey, "SETTLED_NS", 0)


def entries_of(manifest, bands=16):
    spec = map_spec("logmel", "mono", FeatureSettings(bands=bands), CLIP)
    surveyed = survey.survey_corpus(open_labelled(manifest), 50)
    return list(extraction.extract(surveyed, {spec: range(36)}, CLIP)[0][spec].values())


def first_map(manifest):
    return MapStore(entries_of(manifest)).whole(np.array([0]))[0]


def expected_map(manifest):
    waveform = soundfile.read(manifest.parent / "audio/high/high0/0.wav")[0]
    return compute_features(waveform[:8000], 16_000, bands=16)


def test_features_are_computed_once_for_each_setting(manifest, capsys):
    for bands, message in (
        (16, "36 computed, 0 from"),
        (16, "0 computed, 36 from"),
        (20, "36 computed"),
    ):
        assert entries_of(manifest, bands)[0].shape == (2, 21, bands, 1)
        assert f"Features: {message}" in capsys.readouterr().err
    np.testing.assert_allclose(first_map(manifest), expected_map(manifest), atol=1.1e-3)


def test_audio_replaced_under_the_same_name_size_and_date_is_noticed(own_manifest, tone):
    before, path = first_map(own_manifest), own_manifest.parent / "audio/high/high0/0.wav"
    status = path.stat()
    soundfile.write(path, tone("low", 999), 16_000)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    np.testing.assert_allclose(first_map(own_manifest), expected_map(own_manifest), atol=1.1e-3)
    assert np.abs(before - expected_map(own_manifest)).max() > 1


@pytest.mark.parametrize(
    "spoil", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-200] + bytes(200)]
)
def test_damage_is_mended(manifest, tmp_path, spoil):
    for path in (entries_of(manifest)[0].path, tmp_path / "cache" / memo.FILE_NAME):
        path.write_bytes(spoil(path.read_bytes()))
    np.testing.assert_allclose(first_map(manifest), expected_map(manifest), atol=1.1e-3)


def test_two_runs_can_fill_it_at_once(manifest):
    with ThreadPoolExecutor(2) as pool:
        for maps in pool.map(first_map, [manifest] * 2):
            np.testing.assert_allclose(maps, expected_map(manifest), atol=1.1e-3)


def test_crops_from_disk_equal_crops_from_memory(manifest, monkeypatch):
    entries, clips, starts = entries_of(manifest), np.array([5, 0, 71]), np.array([-4, 3, 15])
    in_memory = MapStore(entries).crops(clips, starts, 10)
    monkeypatch.setattr("ascnet.pipelines.features.maps.IN_MEMORY_BYTES", 0)
    on_disk = MapStore(entries).crops(clips, starts, 10)
    np.testing.assert_array_equal(in_memory, on_disk)
    np.testing.assert_array_equal(on_disk[1], first_map(manifest)[3:13])
    np.testing.assert_array_equal(on_disk[0, 0], on_disk[0, 4])
