"""Racing solvers."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.bags import Bags
from wgi.core.checks import check_count, check_number
from wgi.core.scaling import standardized
from wgi.core.targets import Targets
from wgi.datasets import Dataset, load_digits, make_bags
from wgi.experiments.bench.rows import Job, Row, Runner, SolverFile, loss_for, measure_alone
from wgi.experiments.children import Progress, results
from wgi.experiments.evaluate.run import as_dataset
from wgi.experiments.row_store import BENCH_ROWS, append_row
from wgi.io.files import AnyPath
from wgi.solvers import Alternating, JointProblem, Lagrangian, Nuclear
from wgi.solvers.driver import named_solver, solver_name

_FIXED_HEAD_SOLVERS = {
    "hinge": ("alternating:native", "alternating:osqp", "alternating:clarabel", "multistart"),
    "squared": ("lagrangian", "proximal", "alternating:clarabel", "multistart"),
}
_FREE_HEAD_SOLVERS = ("lagrangian", "nuclear:scs")


def built_in_suite() -> list[Dataset]:
    digits = load_digits()
    return [
        replace(make_bags(200), name="synthetic-200x10"),
        replace(make_bags(500, n_features=15, random_state=1), name="synthetic-500x15"),
        replace(make_bags(150, n_features=8, n_classes=3, random_state=2), name="synthetic-3-classes"),
        replace(digits.subset(np.isin(digits.require_labels(), [3, 8])), name="digits-3-8"),
    ]


def benchmark(
    datasets: Any = None,
    solvers: Any = None,
    *,
    C: float | Iterable[float] = 1.0,
    heads: int | str | Iterable[int | str | None] | None = None,
    seeds: int | Iterable[int] = 1,
    repeats: int = 2,
    time_limit: float = 60.0,
    tol: float | None = None,
    max_iter: int | None = None,
    out: AnyPath | None = None,
    client: Any = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Run solvers by data sets by C by heads by seeds, on standardised data: a row for each.

    `datasets` (a list, or a dict by name) are `Dataset`s or anything that `read` takes; None is a built-in
    suite. `solvers` (likewise) are names, `file.py:function`, or functions; None is all of ours.
    The loss is the hinge, or for numeric targets the squared error.
    `heads` are numbers or `free`; by default `lagrangian` and `nuclear` get free heads and the rest one.
    `seconds` is the median of up to `repeats` solves, after a warm-up. A solver that crashes, hangs or
    returns nonsense gets a row with that status. Rows are appended to `out`/runs.jsonl as they finish.
    """
    costs = [check_number("C", value, allow_infinite=True) for value in _listed(C)]
    seed_list = list(seeds if isinstance(seeds, Iterable) else range(check_count("seeds", seeds)))
    check_count("repeats", repeats)
    check_number("time_limit", time_limit, allow_infinite=True)
    options = {
        "tol": tol if tol is None else check_number("tol", tol, allow_zero=True),
        "max_iter": max_iter if max_iter is None else check_count("max_iter", max_iter),
    }
    head_list = None if heads is None else [_checked_heads(k) for k in _listed(heads)]
    named = None if solvers is None else _by_name(solvers, _solver, _solver_title)
    jobs = [
        Job(title, bags, targets, name, solver, cost, k, seed, repeats, time_limit, options)
        for title, (bags, targets) in _prepared(datasets).items()
        for cost, (name, solver, k), seed in product(costs, _entries(named, head_list, targets), seed_list)
    ]
    if not jobs:
        raise ValueError("there is nothing to run: a list of data sets, solvers, C, heads or seeds is empty")

    rows: dict[int, Row] = {}
    with closing(Runner()) as runner:
        for file in {job.solver for job in jobs if isinstance(job.solver, SolverFile)}:
            runner.check(file)
        work = [partial(runner.measure if client is None else measure_alone, job) for job in jobs]
        if out is not None:
            Path(out).mkdir(parents=True, exist_ok=True)
        for position, row in results(work, 1, client):
            rows[position] = row
            if out is not None:
                append_row(Path(out, BENCH_ROWS), row)
            if progress:
                progress(len(rows), len(jobs))
    return pd.DataFrame([rows[position] for position in sorted(rows)])


def _listed(values: Any) -> list[Any]:
    is_single = isinstance(values, str | pd.DataFrame) or not isinstance(values, Iterable)
    return [values] if is_single else list(values)


def _checked_heads(heads: Any) -> int | None:
    if heads is None or str(heads).lower() in ("free", "none"):
        return None
    if not str(heads).isdigit() or int(heads) < 1:
        raise ValueError(f"heads must be a whole number of at least 1, or free, not {heads!r}")
    return int(heads)


def _by_name(items: Any, convert: Callable[[Any], Any], name_of: Callable[[Any, Any], str]) -> dict[str, Any]:
    if isinstance(items, Mapping):
        return {str(name): convert(item) for name, item in items.items()}
    named: dict[str, Any] = {}
    for item in _listed(items):
        value = convert(item)
        names = (name_of(item, value) + (f" ({copy})" if copy > 1 else "") for copy in range(1, sys.maxsize))
        named[next(name for name in names if name not in named)] = value
    return named


def _prepared(datasets: Any) -> dict[str, tuple[Bags, Targets]]:
    def prepare(data: Dataset) -> tuple[Bags, Targets]:
        try:
            targets = Targets.of(data.require_labels(), len(data.bags), data.task)
            JointProblem(data.bags, targets, loss=loss_for(targets))
        except ValueError as error:
            raise type(error)(f"{data.name}: {error}") from None
        return standardized(data.bags), targets

    named = _by_name(
        built_in_suite() if datasets is None else datasets, as_dataset, lambda _, data: data.name
    )
    return {title: prepare(data.training_part()) for title, data in named.items()}


def _solver_title(given: Any, solver: Any) -> str:
    return given if isinstance(given, str) else solver_name(solver)


def _entries(
    named: dict[str, Any] | None, heads: Sequence[int | None] | None, targets: Targets
) -> list[tuple[str, Any, int | None]]:
    """Each solver's name, the solver, and a number of heads to run it with."""
    if named is None:
        return [
            (name, name, k)
            for k in ([1, None] if heads is None else heads)
            for name in (_FIXED_HEAD_SOLVERS[loss_for(targets)] if k else _FREE_HEAD_SOLVERS)
        ]
    return [
        (name, solver, k)
        for name, solver in named.items()
        for k in (heads if heads is not None else [None if isinstance(solver, Lagrangian | Nuclear) else 1])
    ]


def _solver(given: Any) -> Any:
    if isinstance(given, str) and ".py" in given.lower():
        file, _, function = given.rpartition(":")
        if not file.lower().endswith(".py") or not function:
            raise ValueError(f"a solver in a file is written file.py:function, not {given!r}")
        return SolverFile(Path(file).resolve(), function, Path(file).read_bytes())
    solver = named_solver(given)
    back_end = solver.qp if isinstance(solver, Alternating) else None
    if isinstance(solver, Nuclear):
        back_end = solver.back_end
    if isinstance(back_end, str) and back_end.lower() != "native":
        from wgi.solvers._qp.cvxpy_backend import installed_solver

        installed_solver(back_end)
    return solver
