import hashlib
import shutil
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from ascnet.pipelines.corpora.downloads import Archive, fetch
from ascnet.pipelines.corpora.opening import open_inputs, open_labelled
from ascnet.pipelines.corpora.published import PUBLISHED, TAU_PREFIX
from ascnet.pipelines.support.errors import InputError


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve a zip of {name: text} on loopback. `publish.requests` lists what was asked for."""
    monkeypatch.setenv("ASCNET_DATA", str(tmp_path / "corpora"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            archive.requests.append(self.path)

    def archive(name, files):
        with zipfile.ZipFile(tmp_path / name, "w") as contents:
            for item in files.items():
                contents.writestr(*item)
        data = (tmp_path / name).read_bytes()
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        return Archive(url, name, len(data), hashlib.md5(data).hexdigest())

    archive.requests = []
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield archive
        server.shutdown()


def test_a_bad_checksum_stops_the_download_and_finished_archives_stay(publish, capsys):
    first, second = publish("1.zip", {"c/a": "A"}), publish("2.zip", {"c/b": "B"})
    with pytest.raises(InputError, match="MD5"):
        fetch([first, replace(second, md5="0" * 32)], "only for research")
    assert "only for research" in capsys.readouterr().err
    for _ in range(2):
        root = fetch([first, second], "")
    assert [(root / "c" / name).read_text() for name in "ab"] == ["A", "B"]
    assert publish.requests == ["/1.zip", "/2.zip", "/2.zip"]


def test_too_little_disk_is_refused_before_downloading(publish, tmp_path):
    archive = replace(publish("1.zip", {"a": ""}), size=2 * shutil.disk_usage(tmp_path).free)
    with pytest.raises(InputError, match="ASCNET_DATA"):
        fetch([archive], "")
    assert not publish.requests


def test_an_archive_cannot_write_outside_its_folder(publish, tmp_path):
    with pytest.raises(InputError, match="outside"):
        fetch([publish("1.zip", {"../escaped": ""})], "")
    assert not list(tmp_path.rglob("escaped"))


def test_named_corpora(publish, monkeypatch):
    esc = "filename,fold,category,esc10,src_file\n1.wav,1,dog,True,7\n2.wav,2,cow,False,8\n"
    esc_files = {"meta/esc50.csv": esc, "audio/1.wav": "", "audio/2.wav": ""}
    tau_files = {
        "meta.csv": "filename\tscene_label\tidentifier\tsource_label\na.wav\tbus\tlyon-1\ta\n",
        "evaluation_setup/fold1_train.csv": "filename\na.wav\n",
    }
    for name, folder, files in [
        ("esc10", "ESC-50-master", esc_files),
        ("esc50", "ESC-50-master", esc_files),
        ("tau2019", f"{TAU_PREFIX}development", tau_files),
        (
            "tau2019-leaderboard",
            f"{TAU_PREFIX}leaderboard",
            {"evaluation_setup/test.csv": "filename\naudio/0.wav\n"},
        ),
    ]:
        archive = publish(
            f"{folder}.zip", {f"{folder}/{path}": text for path, text in files.items()}
        )
        monkeypatch.setitem(PUBLISHED, name, replace(PUBLISHED[name], archives=(archive,)))
    assert [(r.label, r.group) for r in open_labelled("esc10").recordings] == [("dog", "7")]
    assert open_labelled("esc50").column("label") == ["dog", "cow"]
    assert open_labelled("tau2019").recordings[0].columns == {"city": "lyon", "device": "a"}
    assert open_inputs(["tau2019-leaderboard"])[0].name == "audio/0.wav"
    assert len(publish.requests) == 3


def test_tau_2019_is_listed_whole():
    archives = PUBLISHED["tau2019"].archives
    assert (len(archives), round(sum(archive.size for archive in archives) / 1e9, 1)) == (23, 35.6)
