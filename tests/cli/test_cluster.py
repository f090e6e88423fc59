"""The commands on a Dask scheduler and a worker in processes of their own, started as docs/scale.md says."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import wgi
from wgi.core._engine.lazy import MappedBags
from wgi.experiments.cluster import DaskCluster

distributed = pytest.importorskip("distributed")


class Cluster(NamedTuple):
    address: str
    client: distributed.Client

    def n_jobs_done(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    settings = {"PYTHONPATH": str(Path(wgi.__file__).parents[1]), "DASK_TEMPORARY_DIRECTORY": str(folder)}
    # Dask's watch over itself takes more time than the work.
    settings["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "2s"
    settings["DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL"] = "1h"
    settings["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--scheduler-file", "address"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(command, cwd=folder, env=os.environ | settings, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0"), start("worker", "--nthreads", "1", "--memory-limit", "0")]
    try:
        # A default client would hide whatever the commands fail to do with their own.
        with distributed.Client(scheduler_file=str(folder / "address"), set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
            yield Cluster(client.scheduler.address, client)
    finally:
        # An orderly close takes seconds. The worker ends with its nanny.
        for process in reversed(processes):
            process.kill()
            process.wait(30)


@pytest.fixture
def same_on_cluster(cli, cluster):
    wgi.write(wgi.datasets.make_bags(40, n_features=3), "shards/")

    def check(line, figure):
        with pytest.raises(ValueError, match="No clients found"):
            distributed.default_client()
        before = cluster.n_jobs_done()
        remote = cli(f"{line} --json --scheduler {cluster.address}")
        assert remote.status == 0 and cluster.n_jobs_done() > before, remote.err
        assert figure(json.loads(remote.out)) == pytest.approx(figure(json.loads(cli(f"{line} --json").out)))

    return check


def column(name):
    return lambda rows: [row[name] for row in rows]


def test_fit_and_predict(same_on_cluster):
    same_on_cluster("fit shards -m lda -o m", lambda _: wgi.load("m").decision_function(np.eye(3)[None]))
    same_on_cluster("predict m shards", column("score"))


def test_evaluate_with_a_users_method_that_imports_its_own_module(same_on_cluster):
    Path("cluster_steps.py").write_text("import wgi\ndef pool(bags):\n    return wgi.integrate(bags, 'mean')")
    Path("mine.py").write_text(
        "import wgi, cluster_steps\nfrom sklearn import pipeline, preprocessing\ndef method():\n"
        "    pool = preprocessing.FunctionTransformer(cluster_steps.pool)\n"
        "    return pipeline.make_pipeline(pool, wgi.LinearClassifier())"
    )
    same_on_cluster("evaluate shards -m mine.py:method --folds 2", column("auc"))


def test_bench(same_on_cluster, without_children):
    """`without_children` reaches the local run alone."""
    Path("solver.py").write_text("def start(problem, run):\n    return problem.initial_point()")
    same_on_cluster("bench shards --solver solver.py:start --repeats 1", column("objective"))


def test_a_workers_error_is_one_line(cli, cluster):
    outcome = cli(f"evaluate data.csv -m mean[C=-1] --scheduler {cluster.address}")
    assert outcome.status == 2 and "C must be a positive number" in outcome.err.splitlines()[-1]


@pytest.mark.filterwarnings("ignore:The Dask scheduler has no workers")
def test_a_worker_killed_part_way_changes_nothing(cluster, tmp_path):
    """Its nanny starts another."""
    bags = wgi.datasets.make_bags(40).bags
    marker = tmp_path / "killed"

    def die_once(block):
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return block.instances

    with wgi.distribute(cluster.address):
        remote = wgi.integrate(MappedBags(bags, die_once, bags.n_features))
    assert marker.exists()
    np.testing.assert_array_equal(remote, wgi.integrate(bags))


def test_without_a_worker_the_wait_is_said_and_then_ends():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=0, set_as_default=False, **options) as client:
        cluster = DaskCluster(client, worker_seconds=0.1, poll_seconds=0.05)
        for gather in (partial(list, cluster.results([int])), partial(cluster.merged, [int, int], max)):
            with (
                pytest.warns(UserWarning, match="waiting"),
                pytest.raises(ValueError, match="has no workers"),
            ):
                gather()
