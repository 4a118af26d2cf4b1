import hashlib
import random
import shutil
import socket
import threading
import time
import zipfile
from dataclasses import replace
from email.utils import formatdate
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from ascnet.pipelines.corpora import downloads
from ascnet.pipelines.corpora.downloads import Archive, download, fetch
from ascnet.pipelines.corpora.opening import open_inputs, open_labelled
from ascnet.pipelines.corpora.published import PUBLISHED, TAU_PREFIX
from ascnet.pipelines.support.errors import InputError

BODY = random.Random(0).randbytes(3 * 2**17)


@pytest.fixture
def online(monkeypatch):
    """For the tests' own servers. It returns the waits between attempts, which take no time."""
    monkeypatch.delenv("ASCNET_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    waits_s = []
    monkeypatch.setattr(downloads, "time", SimpleNamespace(sleep=waits_s.append))
    return waits_s


@pytest.fixture
def flaky(online):
    """An `Archive` of BODY whose server first gives the replies listed, and the headers it got.

    A reply is (status, headers), "cut" for a third of BODY, or "whole" to ignore the range.
    """
    replies, asked = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.headers)
            reply = replies.pop(0) if replies else "rest"
            start = 0 if reply == "whole" else int(self.headers.get("Range", "bytes=0-")[6:-1])
            status, headers, body = 206 if start else 200, {}, BODY[start:]
            if isinstance(reply, tuple) or not body:
                (status, headers), body = reply if body else (416, {}), b""
            self.send_response(status)
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body[: len(BODY) // 3] if reply == "cut" else body)

        def log_message(self, *arguments):
            pass

    def archive(*first_replies):
        replies.extend(first_replies)
        url, digest = f"http://127.0.0.1:{server.server_port}/a", hashlib.sha256(BODY).hexdigest()
        return Archive(url, "a.bin", len(BODY), f"sha256:{digest}"), asked

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield archive
        server.shutdown()


@pytest.fixture
def publish(online, tmp_path, monkeypatch):
    """Serve a zip of {name: text} on loopback. `publish.requests` lists what was asked for."""
    monkeypatch.setenv("ASCNET_DATA", str(tmp_path / "corpora"))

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


def test_a_busy_server_is_waited_for_and_a_cut_transfer_resumes(flaky, online, tmp_path):
    date = formatdate(time.time() + 100, usegmt=True)
    busy = [(429, {"Retry-After": "7"}), (503, {"Retry-After": date}), (502, {"Retry-After": "?"})]
    archive, asked = flaky(*busy, "cut", "cut")
    for _ in range(2):
        assert download(archive, tmp_path, fail_fast=True).read_bytes() == BODY
    assert online == [7, pytest.approx(100, abs=30), 4, 1, 1]
    assert [headers["Range"] for headers in asked[3:]] == [None, "bytes=131072-", "bytes=262144-"]
    assert {headers["User-Agent"] for headers in asked} == {"ascnet"}


@pytest.mark.parametrize(
    ("kept", "replies", "ranges"),
    [
        (BODY[:9], [], ["bytes=9-"]),
        (BODY[:9], ["whole"], ["bytes=9-"]),
        (BODY, [], [f"bytes={len(BODY)}-"]),
        (b"wrong", [], ["bytes=5-", None]),
    ],
    ids=["part", "no ranges", "all", "wrong"],
)
def test_a_later_call_goes_on_from_what_is_kept(flaky, tmp_path, kept, replies, ranges):
    (tmp_path / "a.bin.part").write_bytes(kept)
    archive, asked = flaky(*replies)
    assert download(archive, tmp_path).read_bytes() == BODY
    assert [headers["Range"] for headers in asked] == ranges


@pytest.mark.parametrize(
    ("reply", "attempts", "cause"),
    [((404, {}), 1, "404"), ((503, {}), 7, "503"), ((429, {"Retry-After": "3600"}), 1, "3600 s")],
)
def test_giving_up_names_the_cause(flaky, tmp_path, reply, attempts, cause):
    archive, asked = flaky(*[reply] * 9)
    with pytest.raises(InputError, match=cause):
        download(archive, tmp_path)
    assert (len(asked), (tmp_path / "a.bin").exists()) == (attempts, False)


def test_offline_asks_nothing_and_takes_a_file_put_in_place(flaky, tmp_path, monkeypatch):
    monkeypatch.setenv("ASCNET_OFFLINE", "1")
    archive, asked = flaky()
    (tmp_path / "a.bin").write_bytes(BODY[1:])
    with pytest.raises(InputError, match="ASCNET_OFFLINE"):
        download(archive, tmp_path)
    (tmp_path / "a.bin").write_bytes(BODY)
    assert (download(archive, tmp_path), asked) == (tmp_path / "a.bin", [])


@pytest.mark.parametrize("listens", [False, True])
def test_failing_fast_on_a_host_that_refuses_or_never_answers(
    online, tmp_path, monkeypatch, listens
):
    monkeypatch.setattr(downloads, "PROBE_S", 0.2)
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listens:
            mute.listen()
        archive = Archive(f"http://127.0.0.1:{mute.getsockname()[1]}/a", "a", 1)
        with pytest.raises(InputError, match="cannot be reached"):
            download(archive, tmp_path, fail_fast=True)
    assert not online


def test_a_bad_checksum_stops_the_download_and_finished_archives_stay(publish, capsys):
    first, second = publish("1.zip", {"c/a": "A"}), publish("2.zip", {"c/b": "B"})
    with pytest.raises(InputError, match="checksum"):
        fetch([first, replace(second, checksum="md5:" + "0" * 32)], "only for research")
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
