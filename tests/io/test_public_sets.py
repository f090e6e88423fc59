"""Every address here is on loopback."""

import gzip
import hashlib
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import wgi
from benchmarks.texts import TEXTS, sentences
from wgi.datasets.public import PUBLIC, PublicSet, fetch

PARTS = {"train.txt": b"first", "test.txt": b"second"}
MADE_UP = PublicSet(
    "made up", "commit", {name: hashlib.sha256(content).hexdigest() for name, content in PARTS.items()}
)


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
def mirror(tmp_path, monkeypatch):
    """The folder that a running mirror serves, with the made-up set in it."""
    root = tmp_path / "mirror"
    (root / "commit").mkdir(parents=True)
    for name, content in PARTS.items():
        (root / "commit" / name).write_bytes(content)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("WGI_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield root
        server.shutdown()


def publish(public, shared, mirror):
    """Put a set's published files on the mirror, under their repository's path."""
    (mirror / public.folder).mkdir(parents=True)
    for name in public.files:
        packed = shared / "sources" / f"{name}.gz"
        if packed.exists():
            content = gzip.decompress(packed.read_bytes())
        else:
            content = (shared / "formats" / name.replace(".mat", "_miproblems.mat")).read_bytes()
        (mirror / public.folder / name).write_bytes(content)


def codes(labels):
    return np.unique(labels, return_inverse=True)[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in ("birds", "cardano")])
def test_a_named_set_equals_an_independent_copy(shared, mirror, name):
    publish(PUBLIC[name], shared, mirror)
    data = wgi.read(name)
    with np.load(shared / "data" / f"{name}.npz") as copy:
        assert np.array_equal(data.bags.offsets, copy["offsets"])
        assert np.abs(data.bags.instances - copy["instances"]).max() < 1e-7
        assert np.array_equal(codes(data.labels), codes(copy["labels"]))
        for column in ("split", "groups", "instance_labels"):
            assert np.array_equal(getattr(data, column), copy.get(column))
    assert data.name == name
    assert data.roles["credit"] == PUBLIC[name].credit
    assert PUBLIC[name].terms in data.roles["terms"]


@pytest.mark.parametrize(
    ("name", "shape", "total", "task"),
    [
        ("birds", (257, 2062, 38), 4430892.350812, "multilabel"),
        ("cardano", (107, 2568, 2), 29981560.664507 + 15562058.706519, "regression"),
    ],
)
def test_the_sets_of_other_tasks_have_their_published_values(shared, mirror, name, shape, total, task):
    publish(PUBLIC[name], shared, mirror)
    data = wgi.read(name)
    assert (len(data.labels), *data.bags.instances.shape, data.task) == (*shape, task)
    assert data.bags.instances.sum() == pytest.approx(total, abs=1e-5)


@pytest.mark.parametrize("name", TEXTS)
def test_a_set_of_sentences_equals_an_independent_copy(shared, mirror, name):
    publish(TEXTS[name], shared, mirror)
    copy = pd.read_csv(shared / "data" / "text" / f"{name}.csv", keep_default_na=False)
    assert sentences(name).to_dict("list") == copy.to_dict("list")


def test_the_references_credit_every_set():
    lines = (Path(__file__).parents[2] / "docs" / "references.md").read_text().splitlines()
    for name, public in (PUBLIC | TEXTS).items():
        (row,) = [line for line in lines if line.startswith(f"|`{name}`|")]
        assert public.credit in row
        assert "/".join(public.folder.split("/")[:2]) in row


def test_a_file_is_fetched_once_and_again_if_its_copy_is_damaged(mirror, cache):
    fetch(MADE_UP)
    (mirror / "commit" / "train.txt").unlink()
    (cache / "test.txt").write_bytes(b"damaged")
    assert [path.read_bytes() for path in fetch(MADE_UP)] == list(PARTS.values())


def test_other_bytes_are_refused_and_not_cached(mirror, cache):
    (mirror / "commit" / "train.txt").write_bytes(b"other")
    with pytest.raises(ValueError, match=r"train\.txt.*SHA-256"):
        fetch(MADE_UP)
    assert list(cache.iterdir()) == []


def test_without_a_network_the_error_names_the_address_and_the_cache(cache):
    with pytest.raises(ValueError, match=r"http://127\.0\.0\.1:\d+/yanyongluan/.*/musk1\.mat") as caught:
        wgi.read("musk1")
    assert str(cache) in str(caught.value)


@pytest.mark.parametrize("status", [404, 429, 503])
def test_a_servers_status_is_named_after_the_retries(mirror, monkeypatch, status):
    asked = []
    answer = SimpleHTTPRequestHandler.do_GET

    def refuse_four_times(handler):
        asked.append(handler.path)
        return handler.send_error(status) if len(asked) <= 4 else answer(handler)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", refuse_four_times)
    with pytest.raises(ValueError, match=rf"train\.txt \(HTTP {status} "):
        fetch(MADE_UP)
    assert len(asked) == 3
    assert len(fetch(MADE_UP)) == 2


def test_a_file_placed_by_hand_with_other_bytes_is_named_with_its_hash(cache):
    cache.mkdir()
    (cache / "musk1.mat").write_bytes(b"<html>")
    with pytest.raises(
        ValueError, match=f"has the SHA-256 {hashlib.sha256(b'<html>').hexdigest()}, not 70df"
    ):
        wgi.read("musk1")
