"""Every address here is on loopback."""

import hashlib
import shutil
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

import wgi
from wgi.datasets.public import PUBLIC, PublicSet

PARTS = {
    "a_TRAIN.ts": b"@classLabel true x y\n@data\n1,2:x\n3:y\n",
    "a_TEST.ts": b"@classLabel true x y\n@data\n4,5,6:y\n",
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and a mirror on a port that is bound but takes no connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WGI_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("WGI_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        yield tmp_path / "cache"


@pytest.fixture
def served(tmp_path, monkeypatch):
    folder = tmp_path / "served/commit"
    folder.mkdir(parents=True)
    for name, content in PARTS.items():
        (folder / name).write_bytes(content)
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in PARTS.items()}
    monkeypatch.setitem(PUBLIC, "moves", PublicSet("made up", "commit", hashes))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("WGI_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield folder
        server.shutdown()


def test_a_set_is_fetched_once_and_again_if_its_copy_is_damaged(served, cache):
    wgi.read("moves")
    (served / "a_TRAIN.ts").unlink()
    (cache / "a_TEST.ts").write_bytes(PARTS["a_TEST.ts"].replace(b"4", b"9"))
    data = wgi.read("moves")
    assert [bag.ravel().tolist() for bag in data.bags] == [[1, 2], [3], [4, 5, 6]]
    assert (data.labels.tolist(), data.split.tolist()) == (["x", "y", "y"], ["train", "train", "test"])
    assert (data.name, data.roles["credit"]) == ("moves", "made up")


def test_other_bytes_are_refused_and_not_cached(served, cache):
    (served / "a_TRAIN.ts").write_bytes(PARTS["a_TEST.ts"])
    with pytest.raises(ValueError, match=r"a_TRAIN\.ts.*SHA-256"):
        wgi.read("moves")
    assert list(cache.iterdir()) == []


def test_without_a_network_the_error_names_the_address_and_the_cache(cache):
    with pytest.raises(ValueError, match=r"http://127\.0\.0\.1:\d+/yanyongluan/.*/musk1\.mat") as caught:
        wgi.read("musk1")
    assert str(cache) in str(caught.value)


@pytest.mark.parametrize(
    ("name", "shape", "total", "task"),
    [
        ("musk1", (92, 476, 166), -4181318, None),
        ("elephant", (200, 1391, 230), -1550.882845, None),
        ("birds", (257, 2062, 38), 4430892.350812, "multilabel"),
        ("japanese_vowels", (640, 9961, 12), -1057.452303 - 2146.513430, None),
        ("cardano", (107, 2568, 2), 29981560.664507 + 15562058.706519, "regression"),
    ],
)
def test_the_published_files_have_the_pinned_hashes(shared, cache, name, shape, total, task):
    cache.mkdir()
    for file in PUBLIC[name].files:
        shutil.copy(shared / "formats" / file.replace(".mat", "_miproblems.mat"), cache / file)
    data = wgi.read(name)
    assert (len(data.bags), *data.bags.instances.shape, data.task) == (*shape, task)
    assert ("GPL" in data.roles["terms"]) == (name == "birds")
    assert data.bags.instances.sum() == pytest.approx(total, abs=1e-5) and len(data.labels) == shape[0]


@pytest.mark.parametrize("status", [404, 429, 503])
def test_a_servers_status_is_named_after_the_retries(served, monkeypatch, status):
    asked = []
    answer = SimpleHTTPRequestHandler.do_GET

    def refuse_four_times(handler):
        asked.append(handler.path)
        return handler.send_error(status) if len(asked) <= 4 else answer(handler)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", refuse_four_times)
    with pytest.raises(ValueError, match=rf"a_TRAIN\.ts \(HTTP {status} "):
        wgi.read("moves")
    assert len(asked) == 3 and len(wgi.read("moves").bags) == 3


def test_a_file_placed_by_hand_with_other_bytes_is_named_with_its_hash(cache):
    cache.mkdir()
    (cache / "musk1.mat").write_bytes(b"<html>")
    with pytest.raises(
        ValueError, match=f"has the SHA-256 {hashlib.sha256(b'<html>').hexdigest()}, not 70df"
    ):
        wgi.read("musk1")
