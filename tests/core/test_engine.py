"""Bags on disk, limits, and a real Dask cluster."""

import os
import pickle
import shutil
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

import wgi
from wgi.core._engine.limits import cgroup_limits
from wgi.core._engine.sharded import ShardedArray
from wgi.core.bags import StoredBags
from wgi.datasets import make_bags
from wgi.solvers import JointProblem, solve

# Even without a dashboard the scheduler serves HTTP, and warns if its usual port is taken.
ANY_PORT = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module")
def data():
    return make_bags(600, n_features=4, bag_size=(1, 30))


def in_shards(bags, folder):
    paths = [folder / f"{index}.npy" for index in range(5)]
    for path, part in zip(paths, np.array_split(bags.instances, 5), strict=True):
        np.save(path, part)
    return StoredBags(ShardedArray(paths), bags.offsets[:-1], bags.sizes)


@pytest.fixture
def sharded(data, tmp_path):
    return in_shards(data.bags, tmp_path)


@pytest.fixture(scope="module")
def long_data():
    """More numbers than two of the largest blocks hold."""
    return make_bags(60, n_features=16, bag_size=(4000, 6000), informative_share=0.01)


@pytest.fixture(scope="module")
def long_sharded(long_data, tmp_path_factory):
    return in_shards(long_data.bags, tmp_path_factory.mktemp("long"))


@pytest.mark.parametrize("method", ["mean-var", "log-cov", "lda", "joint"])
def test_streaming_never_loads_everything_and_equals_memory(method, long_data, long_sharded, monkeypatch):
    model = wgi.make_method(method)
    expected = model.fit(long_data.bags, long_data.labels).decision_function(long_data.bags[:9])
    read = []
    original = ShardedArray.__getitem__
    monkeypatch.setattr(
        ShardedArray, "__getitem__", lambda *key: read.append(len(rows := original(*key))) or rows
    )
    found = model.fit(long_sharded, long_data.labels).decision_function(long_sharded[:9])
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert max(read) < long_sharded.n_instances / 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_memory_map_is_not_copied_and_is_computed_in_float64(dtype, data, tmp_path):
    np.save(tmp_path / "x.npy", (data.bags.instances + 1000).astype(dtype))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    bags, copy = (
        wgi.Bags.from_offsets(rows, data.bags.offsets) for rows in (mapped, np.array(mapped, float))
    )
    assert np.shares_memory(bags.instances, mapped)
    np.testing.assert_array_equal(wgi.augmented_moments(bags), wgi.augmented_moments(copy))
    np.testing.assert_array_equal(wgi.integrate(bags[[5, 2, 9]]), wgi.integrate(copy[[5, 2, 9]]))


def test_a_selection_of_shards_pickles_as_paths(data, sharded):
    chosen = np.arange(600)[::-3]
    pickled = pickle.dumps(sharded[chosen])
    assert len(pickled) < data.bags[chosen].instances.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(pickled).instances, data.bags[chosen].instances)


def test_a_scikit_learn_scaler_gives_the_same_from_shards(data, sharded):
    found = wgi.PerInstance(StandardScaler()).fit_transform(sharded)
    expected = StandardScaler().fit_transform(data.bags.instances)
    np.testing.assert_allclose(found.instances, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/jobs/mine", {"jobs/memory.max": "4000", "jobs/mine/memory.max": "max"}),
        ("0::/jobs/mine", {"memory.max": "9000", "jobs/mine/memory.max": "4000"}),
        ("5:cpu:/other\n4:memory:/jobs/mine", {"memory/jobs/mine/memory.limit_in_bytes": "4000"}),
        ("4:memory:/seen/from/the/host", {"memory/memory.limit_in_bytes": "4000"}),
    ],
)
def test_the_tightest_control_group_is_found(line, files, tmp_path):
    for name, text in {"own": line, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert min(cgroup_limits(tmp_path / "own", tmp_path)) == 4000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_work_past_the_limit_of_the_address_space_is_refused(monkeypatch):
    import resource

    monkeypatch.delenv("WGI_MEMORY_GB", raising=False)
    before = resource.getrlimit(resource.RLIMIT_AS)
    taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (taken + 500_000_000, before[1]))
    try:
        with pytest.raises(wgi.TooLargeError, match=r"0\.80 GB, more than the limit of 0\.2"):
            wgi.augmented_moments(np.ones((100, 1, 1000)))
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_work_that_cannot_fit_is_refused_with_an_alternative(monkeypatch):
    monkeypatch.setenv("WGI_MEMORY_GB", "12")
    wide = np.ones((100, 1, 10_000))
    with pytest.raises(wgi.TooLargeError, match=r"GB.*mean_var"):
        wgi.integrate(wide, "mean_cov")
    with pytest.raises(wgi.TooLargeError, match=r"GB.*JointProblem"):
        wgi.augmented_moments(wide)
    many = JointProblem(np.ones((1_000_000, 1, 1)), np.arange(1_000_000) % 2)
    with pytest.raises(wgi.TooLargeError, match=r"GB.*alternating:native"):
        solve(many, "alternating:osqp")
    with pytest.raises(wgi.TooLargeError, match=r"GB.*lda"):
        wgi.make_method("auto").fit(many.bags, many.codes)


@pytest.fixture(scope="module")
def distributed():
    """Without its profiler, which takes more time than the work."""
    # Imported first, or leaving the block would also undo the defaults that the import sets.
    module = pytest.importorskip("distributed")
    with pytest.importorskip("dask").config.set({"distributed.worker.profile.enabled": False}):
        yield module


@pytest.fixture
def client(distributed):
    """Its worker is in this process, which saves it the imports. Dask pickles the jobs all the same."""
    options = {**ANY_PORT, "silence_logs": 50}
    with distributed.Client(processes=False, n_workers=1, threads_per_worker=4, **options) as client:
        yield client


def test_the_clusters_model_is_the_local_one(client, long_data, long_sharded):
    model = wgi.make_method("lda")
    local = model.fit(long_sharded, long_data.labels).decision_function(long_sharded)
    with wgi.distribute(client):
        remote = model.fit(long_sharded, long_data.labels).decision_function(long_sharded)
    np.testing.assert_allclose(remote, local, atol=1e-8, rtol=0)


@pytest.fixture
def rewritten(data, tmp_path):
    """Shards that were opened and used, and then written again with their bags in another order."""
    wgi.write(data, tmp_path / "shards")
    opened = wgi.read(tmp_path / "shards")
    np.testing.assert_array_equal(opened.bags[0], data.bags[0])
    wgi.write(data.subset(np.arange(len(data.bags))[::-1]), tmp_path / "shards")
    return opened


@pytest.mark.parametrize("where", ["here", "pickled", "cluster"])
def test_shards_written_again_after_opening_are_refused(where, rewritten, request):
    rewritten = pickle.loads(pickle.dumps(rewritten)) if where == "pickled" else rewritten
    options = {"client": request.getfixturevalue("client")} if where == "cluster" else {}
    with pytest.raises(ValueError, match=r"instances-00000\.npy has changed since"):
        wgi.evaluate(rewritten, ["mean"], folds=2, **options)


def test_a_faithful_copy_of_a_shard_will_do_but_no_edit_in_place(data, sharded):
    path = sharded.storage.paths[0]
    shutil.copy(path, path.with_suffix(".copy")).replace(path)
    np.testing.assert_array_equal(sharded[0], data.bags[0])
    np.save(path, np.load(path) + 1)
    os.utime(path, (0, 0))
    with pytest.raises(ValueError, match="has changed"):
        sharded[0]
    path.unlink()
    with pytest.raises(ValueError, match="is missing"):
        sharded[0]


def test_child_processes_see_the_memory_map_that_was_opened(data, tmp_path):
    np.save(tmp_path / "x.npy", data.bags.instances)
    mapped = wgi.Bags.from_offsets(np.load(tmp_path / "x.npy", mmap_mode="r"), data.bags.offsets)
    evaluate = partial(wgi.evaluate, (mapped, data.labels), ["mean"], folds=2)
    expected = evaluate()["auc"][0]
    assert evaluate(jobs=2)["auc"][0] == pytest.approx(expected)
    np.save(tmp_path / "new.npy", data.bags.instances[::-1])
    (tmp_path / "new.npy").replace(tmp_path / "x.npy")
    assert evaluate()["auc"][0] == expected
    with pytest.raises(ValueError, match="memory-mapped file has changed"):
        evaluate(jobs=2)


def test_folds_in_threads_leave_blas_and_warnings_as_found(client):
    def state():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return pools, list(warnings.filters), warnings.showwarning, warnings._showwarnmsg_impl

    evaluate = partial(wgi.evaluate, make_bags(60), ["mean", "lda", "joint"], client=client)
    # Libraries add filters of their own when first imported.
    evaluate(folds=2)
    with threadpool_limits(2, "blas"):
        before = state()
        evaluate(folds=4)
        assert state() == before
