import hashlib
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascnet import InputError
from ascnet.pipelines.features import weights
from ascnet.pipelines.features.state_dicts import read_state_dict
from ascnet.pipelines.features.weights import NoWeightsError, load_weights
from tests.checkpoints import random_tensors, write_checkpoint


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(tmp_path / "weights.pt"))
    return tmp_path / "weights.pt"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    tensors = {"a": np.arange(6.0).reshape(2, 3), "b": np.array(7)}
    return write_checkpoint(tmp_path_factory.mktemp("small") / "whole.pt", tensors=tensors)


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_tensors_are_read_from_any_device(path, device):
    found, expected = read_state_dict(write_checkpoint(path, device=device)), random_tensors()
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values.astype(found[name].dtype))


def test_widths_come_from_the_shapes(path):
    write_checkpoint(path, width=1)
    widths = load_weights().widths
    assert widths[:3] == ((16,), (0, 0, 16), (64, 0, 24))
    assert widths[-2:] == ((960, 8, 160), (960, 1280, 527))


def test_a_file_that_holds_code_is_refused_and_not_run(path, tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"weight": Writes()}))
    with pytest.raises(InputError, match="holds code"):
        load_weights()
    assert not (tmp_path / "ran").exists()


@given(st.data())
def test_damage_is_refused_or_harmless(whole, data):
    content = bytearray(whole.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    damaged = whole.with_name("damaged.pt")
    damaged.write_bytes(content[: data.draw(st.sampled_from([None, None, 0, 300]))])
    try:
        tensors = read_state_dict(damaged)
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert (tensors["a"].tolist(), tensors["b"]) == ([[0, 1, 2], [3, 4, 5]], 7)


def test_a_tensor_cannot_reach_past_its_storage(whole, path):
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w") as short:
        for name in source.namelist():
            short.writestr(name, source.read(name)[: 8 if name.endswith("data/0") else None])
    with pytest.raises(InputError, match="damaged"):
        read_state_dict(path)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("classifier.2.bias", None, "lacks 'classifier.2.bias'"),
        ("features.17.weight", np.ones(3), "also holds features.17.weight"),
        ("features.0.1.running_var", -np.ones(8), "not finite"),
    ],
)
def test_another_network_is_refused(path, name, values, message):
    tensors = random_tensors() | {name: values}
    write_checkpoint(path, tensors={k: v for k, v in tensors.items() if v is not None})
    with pytest.raises(InputError, match=message):
        load_weights()


def test_other_weights_than_a_run_began_with_are_refused(path):
    digest = hashlib.sha256(write_checkpoint(path).read_bytes()).hexdigest()[:16]
    assert load_weights(digest).digest == digest
    write_checkpoint(path, seed=1)
    with pytest.raises(InputError, match=f"starts with {digest}"):
        load_weights(digest)


def test_a_misnamed_file_is_not_taken_for_the_want_of_a_network(path):
    with pytest.raises(InputError, match="ASCNET_WEIGHTS names") as caught:
        load_weights()
    assert not isinstance(caught.value, NoWeightsError)


def test_offline_only_a_whole_earlier_download_will_do(tmp_path, monkeypatch):
    monkeypatch.delenv("ASCNET_WEIGHTS", raising=False)
    monkeypatch.setenv("ASCNET_DATA", str(tmp_path))
    (tmp_path / "weights").mkdir()
    kept = write_checkpoint(tmp_path / "weights" / weights.OFFICIAL.name)
    with pytest.raises(NoWeightsError, match="Set ASCNET_WEIGHTS"):
        load_weights()
    checksum = f"sha256:{hashlib.sha256(kept.read_bytes()).hexdigest()}"
    monkeypatch.setattr(weights, "OFFICIAL", replace(weights.OFFICIAL, checksum=checksum))
    assert load_weights().path == kept
