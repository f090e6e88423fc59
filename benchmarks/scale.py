"""Many bags and wide bags: growth of time, peak private memory, and a cluster that loses a worker.

    python -m benchmarks.scale [--bags 1000000]

It writes about 2.5 GB of shards to a temporary folder, and needs the `dask` extra and Linux's /proc.
"""

import os
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import wgi
from benchmarks.measure import best_seconds, parser_for, peak_private_memory, report
from wgi.datasets import Dataset, make_bags

_WIDE_FIT = """
import wgi
data = wgi.datasets.make_bags(500, n_features=1024, bag_size=50)
assert wgi.make_method("joint").fit(data.bags, data.labels)[-1].result_.converged
"""


def write_shards(folder: Path, n_bags: int) -> Dataset:
    data = make_bags(n_bags, n_features=12, bag_size=50)
    wgi.write(data, folder, dtype="float32")
    return wgi.read(folder)


def growth(data: Dataset, method: str, **params: Any) -> float:
    """The time to fit all bags over the time to fit a tenth of them."""
    tenth = data.subset(np.arange(len(data.bags) // 10))
    fit = wgi.make_method(method, **params).fit
    fits: dict[str, Callable[[], object]] = {
        "all": partial(fit, data.bags, data.labels),
        "tenth": partial(fit, tenth.bags, tenth.labels),
    }
    seconds = best_seconds(fits, 2)
    return seconds["all"] / seconds["tenth"]


def cluster_difference(data: Dataset, method: str, client: Any, *, kill: bool) -> float:
    """The largest difference between the scores of the local model and of the cluster's."""
    local = wgi.make_method(method).fit(data.bags, data.labels)
    client.wait_for_workers(2)
    killer = threading.Thread(target=_kill_a_busy_worker, args=(client,), daemon=True)
    if kill:
        killer.start()
    with wgi.distribute(client):
        remote = wgi.make_method(method).fit(data.bags, data.labels)
    if killer.is_alive():
        raise RuntimeError("the fit ended before a worker could be killed")
    return float(np.abs(local.decision_function(data.bags) - remote.decision_function(data.bags)).max())


def _kill_a_busy_worker(client: Any) -> None:
    while not (busy := [address for address, tasks in client.processing().items() if tasks]):
        time.sleep(0.01)
    time.sleep(0.2)
    os.kill(client.run(os.getpid, workers=busy[:1])[busy[0]], signal.SIGKILL)


def main() -> None:
    from distributed import Client, LocalCluster

    parser = parser_for(__doc__)
    parser.add_argument("--bags", type=int, default=1_000_000)
    n_bags = parser.parse_args().bags
    warnings.filterwarnings("ignore", ".*iteration limit")
    report("500 bags of 50 by 1,024, joint, GB", peak_private_memory("-c", _WIDE_FIT)[0])
    with tempfile.TemporaryDirectory() as scratch:
        shards = Path(scratch, "shards")
        data = write_shards(shards, n_bags)
        for method in ("lda", "joint"):
            command = ["fit", str(shards), "-m", method, "-o", f"{scratch}/{method}.wgi"]
            gb, seconds = peak_private_memory("-m", "wgi", *command)
            print(f"{n_bags:,} bags from disk, {method}: {seconds:.0f} s, {gb:.1f} GB", flush=True)
        report("Ten times the bags, lda", growth(data, "lda"))
        report("Ten times the bags, one round of joint", growth(data, "joint", max_iter=1))
        part = data.subset(np.arange(n_bags // 10))
        options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
        with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
            for method in ("lda", "joint"):
                measure = f"Cluster against local, {method}"
                report(measure, cluster_difference(part, method, client, kill=False))
                report(f"{measure}, a worker killed", cluster_difference(part, method, client, kill=True))


if __name__ == "__main__":
    main()
