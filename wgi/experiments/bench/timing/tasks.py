"""The work of one run: a joint problem, a path of them, or the LDA ratio. All give the same figures."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, update_wrapper
from typing import Any

import numpy as np

from wgi.core.errors import InputError
from wgi.experiments.bench.data import RaceData
from wgi.experiments.bench.jobs import FREE
from wgi.experiments.bench.problems import RatioRecipe, Recipe
from wgi.experiments.bench.timing.held_out import Scorer, held_out_scorer
from wgi.experiments.row_store import Row
from wgi.solvers import (
    JointProblem,
    RatioResult,
    Result,
    Run,
    Status,
    follow_path,
    ratio_matrices,
    solve_ratio,
)
from wgi.solvers._common.algorithm import is_registered
from wgi.solvers._common.starts import starting_point
from wgi.solvers.problem import FEASIBILITY_TOL
from wgi.solvers.result import InvalidPointError, Point

# Whether to end the solve at a position of the path, given a feasible point's objective.
Stop = Callable[[int, float], bool]


@dataclass(frozen=True)
class Solved:
    """The figures of one solve. A record is [iteration, seconds, objective if feasible, bound]."""

    status: Status
    objective: float
    bound: float | None
    gap: float | None
    violation: float
    seconds: float
    cpu_seconds: float
    n_iter: int
    heads_found: int
    history: list[list[Any]]
    metrics: dict[str, list[float]]
    held_out: float | None = None

    @staticmethod
    def of(result: Result | RatioResult, **own: Any) -> "Solved":
        """`own` has the figures that the two kinds of result name differently."""
        return Solved(
            status=result.status,
            gap=result.gap,
            seconds=result.seconds,
            cpu_seconds=result.cpu_seconds or 0.0,
            n_iter=result.n_iter,
            history=[list(record) for record in result.history],
            metrics={name: values.tolist() for name, values in result.metrics.items()},
            **own,
        )

    @property
    def is_feasible(self) -> bool:
        return not self.violation > FEASIBILITY_TOL


class Task:
    """A problem that has just been made, for one run. `runs` gets each `Run` of a user's solver."""

    def __init__(self) -> None:
        self.runs: list[Any] = []
        self.message = ""

    def solves(self, solver: Any, settings: Row, stop: Stop | None = None) -> Iterator[Solved]:
        """Prepare now, and solve for each C when asked. `settings` are keywords of `solve`."""
        raise NotImplementedError


def task_of(row: Row, data: RaceData, recipe: Recipe | RatioRecipe) -> Task:
    if isinstance(recipe, RatioRecipe):
        return RatioTask(data, recipe, row["heads"])
    return JointTask(data, recipe, row["Cs"], None if row["heads"] == FREE else row["heads"])


class JointTask(Task):
    """A `JointProblem` at each of some `costs`, where each solve starts from the one before.

    A problem keeps the moments that it has made. A solver must neither get them for nothing from the work
    of the judge or the start, nor be charged for the memory of that work. So those get a `_spare` problem.
    """

    def __init__(self, data: RaceData, recipe: Recipe, costs: list[float], n_heads: int | None) -> None:
        super().__init__()
        self._costs = costs
        self._build = partial(recipe.build, data, C=costs[0], n_heads=n_heads)
        self.problem = self._build()
        self._scorer: Scorer | None = None
        try:
            self._scorer = held_out_scorer(self.problem, data, recipe)
        except InputError as error:
            self.message = f"there is no held-out figure: {error}"

    @cached_property
    def _spare(self) -> JointProblem:
        problem = self._build()
        problem.scores(*problem.initial_point())
        return problem

    def solves(self, solver: Any, settings: Row, stop: Stop | None = None) -> Iterator[Solved]:
        if settings.get("init") is not None:
            rng = np.random.default_rng(settings["random_state"])
            settings = settings | {"init": starting_point(self._spare, settings["init"], rng)}
        if solver is None or is_registered(solver):
            # `solve` knows these by their class, so they cannot be wrapped. They make their moments first.
            return self._follow(self.problem, solver, settings, stop)
        return self._follow(self._spare, self._on_own_problem(solver), settings, stop)

    def _on_own_problem(self, solver: Any) -> Any:
        def wrapped(judged: JointProblem, run: Run) -> Any:
            self.runs.append(run)
            return solver(self.problem.replace(C=judged.C), run)

        # What it declares, such as its `default_tol`, still holds.
        vars(wrapped).update({name: getattr(solver, name, None) for name in dir(solver) if name[0] != "_"})
        return wrapped

    def _follow(
        self, problem: JointProblem, solver: Any, settings: Row, stop: Stop | None
    ) -> Iterator[Solved]:
        position = 0
        feasible: list[bool] = []

        def watch(point: Point, record: Any) -> bool:
            is_finite = bool(np.isfinite(record.objective))
            feasible.append(is_finite and problem.violation(*point) <= FEASIBILITY_TOL)
            if self._scorer is not None and is_finite:
                # A point that has diverged cannot be scored.
                with suppress(ValueError):
                    record.metrics["holdout"] = self._scorer(point)
            return stop is not None and feasible[-1] and stop(position, record.objective)

        problems = (problem.replace(C=cost) for cost in self._costs)
        for result in follow_path(problems, solver, callback=watch, **settings):
            yield self._figures(result, feasible)
            position += 1
            feasible.clear()

    def _figures(self, result: Result, feasible: list[bool]) -> Solved:
        if not all(np.isfinite(part).all() for part in result.point):
            raise InvalidPointError("its point holds NaN or infinity")
        solved = Solved.of(
            result,
            objective=result.objective,
            bound=result.lower_bound,
            violation=result.violation,
            heads_found=result.n_heads,
            held_out=None if self._scorer is None else self._scorer(result.point),
        )
        for record, is_feasible in zip(solved.history, feasible, strict=False):
            if not is_feasible:
                record[2] = None
        return solved


class RatioTask(Task):
    """The scatter matrices are the problem, so making them is not timed."""

    def __init__(self, data: RaceData, recipe: RatioRecipe, n_heads: int) -> None:
        super().__init__()
        self._matrices = ratio_matrices(data.bags, data.targets, recipe.shrinkage)
        self._n_heads = n_heads

    def solves(self, solver: Any, settings: Row, stop: Stop | None = None) -> Iterator[Solved]:
        def wrapped(between: Any, within: Any, run: Any) -> Any:
            self.runs.append(run)
            return solver(between, within, run)

        chosen = update_wrapper(wrapped, solver) if callable(solver) else solver or "eigh"
        result = solve_ratio(*self._matrices, chosen, n_heads=self._n_heads, **settings)
        yield Solved.of(
            result, objective=result.ratio, bound=result.upper_bound, violation=0.0, heads_found=self._n_heads
        )
