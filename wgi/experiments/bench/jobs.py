"""The runs of a race: which solvers meet a problem, and at which C, number of heads and seed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from joblib.externals.loky.backend.reduction import dumps

from wgi.core.errors import InputError
from wgi.experiments.bench.data import RaceData
from wgi.experiments.bench.entrants import Entrant
from wgi.experiments.bench.problems import RATIO, USUAL, RatioRecipe, Recipe, data_of, problem_id
from wgi.experiments.identity import VERSION_MARK, fingerprint, installed_libraries, own_code
from wgi.experiments.row_store import Row
from wgi.solvers import JointProblem, path_values, ratio_matrices
from wgi.solvers._common.algorithm import SOLVERS, Algorithm, preferred
from wgi.solvers.problem import FACTOR_TERMS
from wgi.solvers.ratio_solvers import RATIO_SOLVERS
from wgi.solvers.user_code import UserCode

FREE = "free"
Heads = list[int | None]

# The last C of a path over its first.
_PATH_RATIO = 1000.0


@dataclass(frozen=True, eq=False)
class Entry:
    """All of a run that may hold the user's code."""

    recipe: Recipe | RatioRecipe
    entrant: Entrant
    init: Any


@dataclass(frozen=True, eq=False)
class Job:
    """`row` is what is known before the run. `entry` is a pickled `Entry`, so each use gets a new one."""

    row: Row
    data: RaceData
    entry: bytes
    repeats: int


@dataclass(frozen=True, eq=False)
class Plan:
    """What `benchmark` was asked for. None leaves the solvers, costs or heads to each problem."""

    solvers: dict[str, Entrant] | None
    costs: list[float] | None
    heads: Heads | None
    path: int | None
    seeds: list[int]
    settings: dict[str, Any]
    threshold: float
    repeats: int

    def jobs(self, title: str, data: RaceData, recipe: Recipe | RatioRecipe) -> Iterator[Job]:
        of_data = {"data": title, "n_bags": len(data.bags), "n_features": data.bags.n_features}
        of_data |= {"raw": data.is_raw, "data_id": data.id}
        if isinstance(recipe, RatioRecipe):
            pairings = self._ratio_pairings(data, recipe)
        else:
            pairings = self._pairings(data, recipe)
        for pairing, entrant in pairings:
            settings = self.settings | entrant.settings
            entry = bytes(dumps(Entry(recipe, entrant, settings["init"])))
            shared = of_data | pairing | settings | _identity(entrant, settings["init"])
            for seed in self.seeds:
                row: Row = shared | {"seed": seed, "threshold": self.threshold, "fresh": True}
                # The names of the data and the problem do not count: their fingerprints stand for them.
                row["run"] = fingerprint(row | {"data": None, "problem": None}, self.repeats)
                yield Job(row, data, entry, self.repeats)

    def _pairings(self, data: RaceData, recipe: Recipe) -> Iterator[tuple[Row, Entrant]]:
        """For each C, heads and solver: what a row says of them, and the solver."""
        base = recipe.build(data)
        if recipe.function is not None and _numbers(base) != _numbers(recipe.build(data)):
            raise InputError(f"{recipe.title} gives another problem each time: seed whatever is random in it")
        heads = self.heads
        if recipe.settles("n_heads") or (heads is None and recipe.function is not None):
            heads = [base.n_heads]
        elif heads is None and (recipe is not USUAL or self.path):
            heads = self._usual_heads(base)
        posed = {"loss": base.loss.name, "problem": recipe.title, "maximize": False, "path": self.path}
        posed["problem_id"] = problem_id(base, data, recipe)
        is_cost_given = self.costs is not None or recipe.settles("C")
        for cost in [base.C] if self.costs is None or recipe.settles("C") else self.costs:
            paths: dict[int | None, list[float]] = {}
            for k, name, entrant in self._entries(base.replace(C=cost), heads):
                if k not in paths:
                    paths[k] = self._costs_along(base.replace(C=cost, n_heads=k), is_cost_given)
                row = {"solver": name, "C": paths[k][-1], "Cs": paths[k], "heads": k or FREE}
                yield row | posed, entrant

    def _costs_along(self, problem: JointProblem, is_cost_given: bool) -> list[float]:
        """A path ends at a given C. Otherwise it starts at the critical C, if the problem has one."""
        if self.path is None:
            return [problem.C]
        if problem.is_hard_margin:
            raise InputError("a path needs a finite C to end at")
        costs = np.geomspace(problem.C / _PATH_RATIO, problem.C, self.path)
        if not is_cost_given:
            with suppress(InputError):
                costs = path_values(problem, self.path, _PATH_RATIO)
        # Rounded, so that a race resumes whatever the last digits of the critical C.
        return [float(f"{cost:.6g}") for cost in costs]

    def _usual_heads(self, problem: JointProblem) -> Heads:
        """All race on one problem: free heads where the solvers need or all prefer them, and else one."""
        if not problem.is_plain:
            return [1] if set(problem.terms) & set(FACTOR_TERMS) else [None]
        if self.path:
            return (
                [None] if self.solvers is None or all(map(_takes_free_rank, self.solvers.values())) else [1]
            )
        if self.solvers is None:
            return [1, None]
        ranks = [_ranks(entrant) for entrant in self.solvers.values()]
        return [None] if [None] in ranks or all(own[0] is None for own in ranks) else [1]

    def _entries(self, problem: JointProblem, heads: Heads | None) -> Iterator[tuple[Any, str, Entrant]]:
        if self.solvers is not None:
            for name, entrant in self.solvers.items():
                if isinstance(entrant.solver, str):
                    raise InputError(f"{entrant.solver} is a solver of the LDA ratio: add --problem {RATIO}")
                for k in _ranks(entrant)[:1] if heads is None else heads:
                    yield k, name, entrant
            return
        for k in [1, None] if heads is None else heads:
            posed = problem.replace(n_heads=k)
            preferred_first = {solver.name: solver for solver in preferred(posed)} | SOLVERS
            for name, solver in preferred_first.items():
                if solver.objection(posed) is None and solver.is_usual_for(posed):
                    yield k, name, Entrant(solver)

    def _ratio_pairings(self, data: RaceData, recipe: RatioRecipe) -> Iterator[tuple[Row, Entrant]]:
        if self.costs is not None or self.path is not None or None in (self.heads or []):
            raise InputError("the LDA ratio has no C, no path and no free heads")
        # A ratio that is unbounded is refused once, here, instead of in every row.
        ratio_matrices(data.bags, data.targets, recipe.shrinkage)
        solvers = self.solvers or {name: Entrant(name) for name in RATIO_SOLVERS}
        posed = {"loss": RATIO, "problem": recipe.title, "maximize": True, "path": None, "C": None, "Cs": []}
        posed["problem_id"] = fingerprint(RATIO, float(recipe.shrinkage))
        for k, (name, entrant) in product(self.heads or [1], solvers.items()):
            if isinstance(entrant.solver, Algorithm):
                raise InputError(
                    f"{name} cannot solve the LDA ratio: use {', '.join(RATIO_SOLVERS)} or yours"
                )
            yield {"solver": name, "heads": k} | posed, entrant


def _identity(entrant: Entrant, init: Any) -> Row:
    """Runs of one `solver_id` are of one solver, and a later `code` supersedes an earlier.

    What follows the mark in `code` does not set a solver apart in a report.
    """
    solver_id, version = entrant.identity
    start = init.version() if isinstance(init, UserCode) else init
    rest = fingerprint(version, start, installed_libraries())
    edition = fingerprint(own_code(), version) if isinstance(entrant.solver, UserCode) else own_code()
    name = None if init is None else getattr(init, "__name__", str(init))
    return {"solver_id": solver_id, "code": edition + VERSION_MARK + rest, "init": name}


def _numbers(problem: JointProblem) -> str:
    return fingerprint(data_of(problem), problem.y, problem.costs, problem.covariates)


def _ranks(entrant: Entrant) -> Heads:
    """The numbers of heads to give a solver, the one that suits it best first."""
    kinds = entrant.solver.supports if isinstance(entrant.solver, Algorithm) else ["fixed"]
    return [None if kind == FREE else 1 for kind in kinds]


def _takes_free_rank(entrant: Entrant) -> bool:
    return not isinstance(entrant.solver, Algorithm) or FREE in entrant.solver.supports
