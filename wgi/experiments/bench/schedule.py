"""Doing the jobs of a race, here or on a cluster, but for those that its folder already holds."""

from contextlib import closing
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from wgi.core.errors import InputError
from wgi.experiments.bench.jobs import Job
from wgi.experiments.bench.judging import current
from wgi.experiments.bench.reference import with_references
from wgi.experiments.bench.timing.measure import LOAD_SECONDS, check_loads, describe_start, measure
from wgi.experiments.bench.timing.worker import Step, Worker
from wgi.experiments.children import Progress
from wgi.experiments.row_store import (
    BENCH_ROWS,
    FORMAT_VERSION,
    Row,
    append_row,
    finished_rows,
    note_resuming,
    refusing_damage,
)
from wgi.solvers import Status

_FIGURES = ("status", "objective", "lower_bound", "upper_bound", "gap", "violation", "seconds", "cpu_seconds")
_BLANK: Row = dict.fromkeys([*_FIGURES, "peak_mb", "n_iter", "heads_found", "tol_used", "metrics"])
_BLANK |= {"repeats": 0, "message": "", "history": []}
# These may have been the machine's doing, as for want of memory.
_TRIED_AGAIN = (Status.CRASHED, Status.REFUSED)


def run_jobs(
    jobs: list[Job], folder: Path | None, rerun: bool, client: Any, progress: Progress | None
) -> list[Row]:
    """A row for each job, which is appended to the folder's as soon as it is known."""
    rows: dict[int, Row] = {}
    if folder is not None:
        # Read even for a rerun, so that a file of a newer release is refused before the work.
        stored = _reusable(folder / BENCH_ROWS)
        for position, job in enumerate(jobs):
            if not rerun and job.row["run"] in stored:
                rows[position] = stored[job.row["run"]] | job.row
        note_resuming(len(rows), len(jobs), "runs", folder / BENCH_ROWS)
    positions = [position for position in range(len(jobs)) if position not in rows]
    waiting = [jobs[position] for position in positions]

    with closing(Worker()) as worker:
        _check_files(waiting, worker)
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
        waiting = with_references(waiting, folder, worker, client)
        for place, measured in worker.each(list(map(_steps, waiting)), client):
            row = waiting[place].row | _BLANK | measured
            rows[positions[place]] = row
            if folder is not None:
                append_row(folder / BENCH_ROWS, {"format": FORMAT_VERSION} | row)
            if progress:
                progress(len(rows), len(jobs))
    return [rows[position] for position in sorted(rows)]


def _reusable(path: Path) -> dict[str, Row]:
    """The stored rows that need no new run, by their `run`."""
    with refusing_damage(path):
        rows = current(finished_rows(path))
        return {row["run"]: row for row in rows if row["fresh"] and row["status"] not in _TRIED_AGAIN}


def _check_files(jobs: list[Job], worker: Worker) -> None:
    for job in {job.row["solver"]: job for job in jobs}.values():
        if fault := worker.run(partial(check_loads, job), LOAD_SECONDS).get("message"):
            raise InputError(f"cannot load the solver {job.row['solver']}: {fault}")


def _steps(job: Job) -> list[Step]:
    # The start comes first, so that a solver that takes the process down has it too.
    return [(partial(describe_start, job), inf), (partial(measure, job), job.row["time_limit"])]
