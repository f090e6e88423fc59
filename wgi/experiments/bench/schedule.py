"""Doing the jobs of a race, here or on a cluster, but for those that its folder already holds."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wgi.core.errors import InputError, warn
from wgi.experiments.bench.jobs import Job
from wgi.experiments.bench.judging import suboptimality
from wgi.experiments.bench.reference import (
    REFERENCES,
    accuracy_needed,
    find_reference,
    has_reference,
    reference_key,
)
from wgi.experiments.bench.report.rows import current
from wgi.experiments.bench.timing.measure import LOAD_SECONDS, check_loads, describe_start, measure
from wgi.experiments.bench.timing.worker import Worker
from wgi.experiments.children import Progress, results
from wgi.experiments.row_store import (
    BENCH_ROWS,
    FORMAT_VERSION,
    Row,
    append_row,
    finished_rows,
    note_resuming,
)
from wgi.solvers import Status

_FIGURES = ("status", "objective", "lower_bound", "upper_bound", "gap", "violation", "seconds", "cpu_seconds")
_BLANK: Row = dict.fromkeys([*_FIGURES, "peak_mb", "n_iter", "heads_found", "tol_used", "metrics"])
_BLANK |= {"repeats": 0, "message": "", "history": []}
# A reference whose gap is more than this share of the threshold makes it noticeably harder to reach.
_ROUGH_SHARE = 0.1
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
        each = partial(_each, worker=worker, client=client)
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
        waiting = _with_references(waiting, None if folder is None else folder / REFERENCES, each)
        for place, row in each([partial(_row, job) for job in waiting]):
            rows[positions[place]] = row
            if folder is not None:
                append_row(folder / BENCH_ROWS, {"format": FORMAT_VERSION} | row)
            if progress:
                progress(len(rows), len(jobs))
    return [rows[position] for position in sorted(rows)]


def _reusable(path: Path) -> dict[str, Row]:
    """The stored rows that need no new run, by their `run`."""
    try:
        rows = current(finished_rows(path))
        return {row["run"]: row for row in rows if row["fresh"] and row["status"] not in _TRIED_AGAIN}
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__} {error}") from None


def _check_files(jobs: list[Job], worker: Worker) -> None:
    for job in {job.row["solver"]: job for job in jobs}.values():
        if fault := worker.run(partial(check_loads, job), LOAD_SECONDS).get("message"):
            raise InputError(f"cannot load the solver {job.row['solver']}: {fault}")


def _each(work: list[Callable[[Worker], Row]], worker: Worker, client: Any) -> Iterator[tuple[int, Row]]:
    """Each piece of work's position and result. On a cluster, each has a child process of its own."""
    if client is None:
        return enumerate(piece(worker) for piece in work)
    return results([partial(_with_own_worker, piece) for piece in work], 1, client)


def _with_own_worker(work: Callable[[Worker], Row]) -> Row:
    with closing(Worker()) as worker:
        return work(worker)


def _with_references(jobs: list[Job], path: Path | None, each: Callable[..., Any]) -> list[Job]:
    """The jobs with a `reference` in their rows. Each problem's is found once, and stored."""
    if not jobs:
        return []
    accuracy = accuracy_needed(jobs[0].row["threshold"], [job.row["tol"] for job in jobs])
    stored = [] if path is None else finished_rows(path)
    known = {row["key"]: row["reference"] for row in stored if row["accuracy"] <= accuracy}
    convex = {reference_key(job.row): job for job in jobs if has_reference(job.row)}
    missing = [key for key in convex if key not in known]
    for place, found in each([partial(_reference, convex[key], accuracy) for key in missing]):
        # Where none of wgi's solvers can find it, the best point of the race stands in.
        known[missing[place]] = found.get("reference", [])
        if path is not None and "reference" in found:
            append_row(path, {"format": FORMAT_VERSION, "key": missing[place], "accuracy": accuracy} | found)
    for key, job in convex.items():
        _warn_if_rough(job.row, known[key])
    return [replace(job, row=job.row | {"reference": known.get(reference_key(job.row), [])}) for job in jobs]


def _warn_if_rough(row: Row, reference: list[list[Any]]) -> None:
    gaps = [suboptimality(found, bound, row["maximize"]) for found, bound in reference if bound is not None]
    if max(gaps, default=0.0) > _ROUGH_SHARE * row["threshold"]:
        warn(
            f"The optimum of {row['data']} at C = {row['C']} is proved only to {max(gaps):.1g}, so a run may "
            "be nearer to it than the race can show. Raise the threshold or the time limit."
        )


def _reference(job: Job, accuracy: float, worker: Worker) -> Row:
    return worker.run(partial(find_reference, job, accuracy), np.inf)


def _row(job: Job, worker: Worker) -> Row:
    # Asked first, so that a solver that takes the process down has it too.
    start = worker.run(partial(describe_start, job), np.inf)
    return job.row | _BLANK | start | worker.run(partial(measure, job), job.row["time_limit"])
