"""What is promised of every compiled kernel, beyond its formula."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numba
import numpy as np
import pytest
from numba.core import caching
from scipy.special import softmax

import wgi
from wgi.core._engine.compiled import compiling_seconds, kernel, sums, working_seconds
from wgi.core._engine.threads import in_lockstep
from wgi.core.bags import for_kernel
from wgi.solvers import losses
from wgi.solvers._products import kernels as products
from wgi.solvers._qp import active_set_kernels as active_set
from wgi.solvers._smooth import kernels as smooth
from wgi.solvers._weighting import kernels as pooling


@pytest.mark.parametrize("m", [3, 300])
def test_float32_on_disk_is_summed_in_float64(m, tmp_path, rng):
    rows = (1000 + rng.standard_normal((403, m))).astype(np.float32)
    np.save(tmp_path / "rows.npy", rows)
    offsets = [0, 1, 3, 6, 10, 15, 403]
    weights = rng.standard_normal(403)
    stored = wgi.Bags.from_offsets(np.load(tmp_path / "rows.npy", mmap_mode="r"), offsets)
    found = zip(wgi.integrate(stored, "mean_var", weights), wgi.augmented_moments(stored), strict=True)
    for (pooled, moments), bag, own in zip(found, stored, np.split(weights, offsets[1:-1]), strict=True):
        mean = own @ bag
        size = len(bag)
        variance = size / (size - 1) * own @ (bag - mean) ** 2 if size > 1 else 0 * mean
        np.testing.assert_allclose(pooled, np.append(mean, variance), rtol=1e-11)
        np.testing.assert_allclose(moments, bag.T @ np.column_stack([bag, np.ones(size)]) / size, rtol=1e-12)


@pytest.mark.parametrize("outlier", [30.0, 1e8, 1e150])
def test_a_far_first_instance_of_no_weight_costs_no_digits(outlier, rng):
    bag = rng.standard_normal((9, 3))
    weights = np.append(0.0, rng.dirichlet(np.ones(8)))
    mean = weights @ bag
    expected = np.append(mean, 9 / 8 * weights @ (bag - mean) ** 2)
    bag[0, 1] = outlier
    np.testing.assert_allclose(wgi.integrate([bag], "mean_var", weights)[0], expected, rtol=1e-13)
    assert not wgi.integrate([bag], "var", np.eye(9)[4]).any()


@pytest.mark.parametrize("m", [3, 200])
def test_only_factors_that_fit_reach_a_kernel(m, rng):
    bags = rng.standard_normal((6, 2, m))
    problem = wgi.solvers.JointProblem(bags, np.arange(6) % 2)
    w = np.ones((1, m, 1))
    r = np.ones((m + 1, 1))
    b = np.zeros(1)
    expected = wgi.augmented_moments(bags).sum(axis=(1, 2))[:, None]
    for kind in (np.float16, ">f8", bool):
        np.testing.assert_allclose(problem.scores(w.astype(kind), r.astype(kind), b), expected)
    for wrong in [(w, r[1:]), (w, r[:, 0]), (w, np.hstack([r, r])), (w[:, 1:], r[1:])]:
        with pytest.raises(ValueError, match=f"do not fit {m} features"):
            problem.objective(*wrong, b)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 41, 42, 43, 44])
def test_the_weighting_kernels_count_every_row_of_short_and_long_bags_once(size, rng):
    bag = rng.standard_normal((size, 400))
    centre, q = rng.standard_normal((2, 400)) / 20
    pull = rng.random(800)
    read = (for_kernel(bag), np.array([0, size]), centre[None])
    weights = np.empty(size)
    sums = np.empty((1, 800))
    gradient = np.empty((1, 401))
    pooling.weigh_and_sum(*read, q, np.empty(0), weights, sums)
    pooling.pull_back(*read, weights, pull[None], np.ones(1), gradient)
    both = np.hstack([bag - centre, (bag - centre) ** 2])
    np.testing.assert_allclose(weights, softmax(bag @ q))
    np.testing.assert_allclose(sums[0], weights @ both)
    np.testing.assert_allclose(gradient[0], weights * (both @ pull + 1) @ np.c_[bag - centre, np.ones(size)])


def test_a_read_only_install_keeps_its_kernels_in_the_users_cache(tmp_path):
    shutil.copytree(Path(wgi.__file__).parent, tmp_path / "wgi", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the cache folder's place stops even the superuser.
    (tmp_path / "wgi/core/_engine/compiled/__pycache__").touch()
    home = tmp_path / "home"
    settings = {
        key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "PYTHONPATH"))
    }
    settings |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    script = (
        "import numpy as np; from wgi.core._engine.compiled.sums import standardize; a = np.ones((1, 1)); "
        "standardize(a, np.full(1, 3.0), np.full(1, 2.0), a); assert a == -4"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=settings, check=True)
    assert list(home.rglob("sums.standardize*.nbc"))


def test_a_kernel_runs_with_nowhere_to_cache_it_and_its_compiling_is_not_timed(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    doubled = kernel(lambda x: 2 * x)
    before = compiling_seconds()
    assert doubled(2) == 4 and isinstance(doubled._cache, numba.core.caching.NullCache)
    compiled = compiling_seconds()
    assert doubled(3) == 6 and before < compiled == compiling_seconds()
    assert perf_counter() - compiled <= working_seconds() <= perf_counter() - compiled


def test_an_edited_kernel_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    path = tmp_path / "edited.py"
    for factor in (2, 30):
        path.write_text(f"def scaled(x):\n    return {factor} * x\n")
        names = {"__name__": __name__}
        exec(compile(path.read_text(), path, "exec"), names)
        assert kernel(names["scaled"])(1) == factor
    assert list(tmp_path.rglob("*.nbi"))


def test_a_damaged_cache_is_rewritten_and_a_full_disk_is_no_error(tmp_path, monkeypatch):
    def doubled(x):
        return 2 * x

    def refuse(*arguments):
        raise OSError("no space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel(doubled)(2)
    for pattern in ("*.nbc", "*.nbi"):
        next(tmp_path.rglob(pattern)).write_bytes(b"")
        first = kernel(doubled)
        second = kernel(doubled)
        assert first(2) == second(2) == 4 and second.stats.cache_hits and not first.stats.cache_hits
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)
    assert kernel(doubled)(0.5) == 1


def test_code_that_another_process_saved_under_the_same_name_is_not_used(tmp_path, monkeypatch):
    def total(x):
        return x.sum()

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel(total)(np.ones(2))
    index = next(tmp_path.rglob("*.nbi"))
    for_floats = index.read_bytes()
    # The other process found no index. It wrote its code last, and this one wrote the index last.
    index.unlink()
    kernel(total)(np.ones(2, np.int8))
    index.write_bytes(for_floats)
    first = kernel(total)
    second = kernel(total)
    assert first(np.ones(3)) == second(np.ones(3)) == 3
    assert second.stats.cache_hits and not first.stats.cache_hits


def test_no_kernel_returns_a_tuple_which_would_turn_ctrl_c_into_a_system_error():
    for module in (active_set, pooling, products, smooth, sums, losses):
        for name, found in vars(module).items():
            if hasattr(found, "py_func"):
                assert "tuple[numpy" not in str(found.py_func.__annotations__["return"]), name


def count_to(last):
    return lambda ask: [ask(number) for number in range(last)]


def test_searches_in_lockstep_share_each_answer():
    rounds = []

    def answer(questions):
        rounds.append(questions)
        return [10 * question for question in questions]

    assert in_lockstep([count_to(3), count_to(0), count_to(2)], answer) == [[0, 10, 20], [], [0, 10]]
    assert rounds == [[0, 0], [1, 1], [2]]


def test_an_error_on_either_side_ends_every_search():
    def interrupted(questions):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        in_lockstep([count_to(3), count_to(2)], interrupted)
    with pytest.raises(ZeroDivisionError):
        in_lockstep([count_to(3), lambda ask: 1 / ask(0)], list)
