"""The optimum of a problem, found off the clock, against which every solver is measured."""

from typing import Any

from wgi.experiments.bench.jobs import FREE, Job
from wgi.experiments.bench.timing.fresh import FreshState
from wgi.experiments.bench.timing.tasks import JointTask, task_of
from wgi.experiments.identity import fingerprint, installed_libraries, own_code
from wgi.experiments.row_store import Row

REFERENCES = "references.jsonl"

# The reference is this many times as accurate as anything that is measured against it.
_MARGIN = 100
_FINEST = 1e-10
_LEAST_SECONDS = 300.0
_MOST_ITERATIONS = 10**6


def has_reference(row: Row) -> bool:
    """At a fixed rank there are local optima, and nothing proves the best."""
    return row["heads"] == FREE or row["maximize"]


def accuracy_needed(threshold: float, tols: list[Any]) -> float:
    """The gap to which a reference is proved, where some solvers may have been given a `tol`."""
    finest = min([threshold, *(tol for tol in tols if tol is not None and tol > 0)])
    return max(finest / _MARGIN, _FINEST)


def reference_key(row: Row) -> str:
    return fingerprint(
        [row[name] for name in ("data_id", "problem_id", "Cs", "heads")], own_code(), installed_libraries()
    )


def find_reference(job: Job, accuracy: float) -> Row:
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
