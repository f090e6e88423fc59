"""The optimum of a problem, found off the clock, against which every solver is measured."""

from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from wgi.core.errors import warn
from wgi.experiments.bench.jobs import FREE, Job
from wgi.experiments.bench.judging import suboptimality
from wgi.experiments.bench.timing.fresh import FreshState
from wgi.experiments.bench.timing.tasks import JointTask, task_of
from wgi.experiments.bench.timing.worker import Step, Worker
from wgi.experiments.identity import fingerprint, installed_libraries, own_code
from wgi.experiments.row_store import FORMAT_VERSION, Row, append_row, finished_rows

REFERENCES = "references.jsonl"

# The reference is this many times as accurate as anything that is measured against it.
_MARGIN = 100
_FINEST = 1e-10
_LEAST_SECONDS = 300.0
_MOST_ITERATIONS = 10**6
# A reference whose gap is more than this share of the threshold makes it noticeably harder to reach.
_ROUGH_SHARE = 0.1


def with_references(jobs: list[Job], folder: Path | None, worker: Worker, client: Any) -> list[Job]:
    """The jobs with a `reference` in their rows. Each problem's is found once, and stored."""
    if not jobs:
        return []
    finest = min(job.row[name] or inf for job in jobs for name in ("threshold", "tol"))
    accuracy = max(finest / _MARGIN, _FINEST)
    stored = [] if folder is None else finished_rows(folder / REFERENCES)
    known = {row["key"]: row["reference"] for row in stored if row["accuracy"] <= accuracy}
    # At a fixed rank there are local optima, and nothing proves the best.
    convex = {_key(job.row): job for job in jobs if job.row["heads"] == FREE or job.row["maximize"]}
    missing = [key for key in convex if key not in known]
    searches: list[list[Step]] = [[(partial(_find, convex[key], accuracy), inf)] for key in missing]
    for place, found in worker.each(searches, client):
        # Where none of wgi's solvers can find it, the best point of the race stands in.
        known[missing[place]] = found.get("reference", [])
        if folder is not None and "reference" in found:
            named = {"format": FORMAT_VERSION, "key": missing[place], "accuracy": accuracy}
            append_row(folder / REFERENCES, named | found)
    for key, job in convex.items():
        _warn_if_rough(job.row, known[key])
    return [replace(job, row=job.row | {"reference": known.get(_key(job.row), [])}) for job in jobs]


def _key(row: Row) -> str:
    problem = [row[name] for name in ("data_id", "problem_id", "Cs", "heads")]
    return fingerprint(problem, own_code(), installed_libraries())


def _find(job: Job, accuracy: float) -> Row:
    """`reference` has [objective, bound] for each C. The bound is None where none is proved."""
    time_limit = max(job.row["time_limit"], _LEAST_SECONDS)
    settings = {"tol": accuracy, "time_limit": time_limit, "max_iter": _MOST_ITERATIONS}
    with FreshState(job.entry).unpickled() as entry:
        task = task_of(job.row, job.data, entry.recipe)
        # With a constraint, the bound is that of the problem without it.
        is_tight = not isinstance(task, JointTask) or task.problem.is_plain
        solves = list(task.solves(None, settings))
    reference = [[solved.objective, solved.bound if is_tight else None] for solved in solves]
    is_feasible = all(solved.is_feasible for solved in solves)
    return {"reference": reference if is_feasible else []}


def _warn_if_rough(row: Row, reference: list[list[float | None]]) -> None:
    gaps = [suboptimality(found, bound, row["maximize"]) for found, bound in reference if bound is not None]
    if max(gaps, default=0.0) > _ROUGH_SHARE * row["threshold"]:
        warn(
            f"The optimum of {row['data']} at C = {row['C']} is proved only to {max(gaps):.1g}, so a run may "
            "be nearer to it than the race can show. Raise the threshold or the time limit."
        )
