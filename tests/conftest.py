import compileall
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_sessionstart(session):
    """Where Python is told to write no bytecode, each child process of a test would compile wgi again."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(Path(__file__).parents[1] / "wgi", quiet=2)


@pytest.fixture(scope="session")
def shared():
    """The folder of public data beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data sets are not in ../shared")
    return SHARED


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def without_children(monkeypatch):
    """Races are measured in this process, since a child takes seconds to start."""
    from wgi.experiments.bench.timing import measure, usage, worker

    monkeypatch.setattr(worker.Worker, "run", lambda self, work, limit: worker.faults_as_fields(work))
    monkeypatch.setattr(measure, "ending_after", lambda *limits: nullcontext())
    # A collection is slow in a process that holds the whole suite.
    monkeypatch.setattr(usage, "gc", SimpleNamespace(collect=int))
    # Reading every library's version again would take longer than the race.
    monkeypatch.setattr("wgi.experiments.bench.run.installed_libraries", SimpleNamespace(cache_clear=int))


@pytest.fixture
def without_pictures(monkeypatch):
    """A report's figures are made but not rendered, which is most of their cost."""
    monkeypatch.setattr("wgi.experiments.report_parts.save_figure", lambda figure, path, **_: path.touch())


@pytest.fixture
def race(tmp_path, monkeypatch, recwarn, without_children, without_pictures):
    """`wgi.benchmark` in an empty folder, by default on 30 bags of 3 features."""
    import wgi

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(solvers, data=None, **options):
        data = wgi.datasets.make_bags(30, n_features=3) if data is None else data
        return wgi.benchmark([data], solvers, **{"repeats": 1, "draw": False} | options)

    return run
