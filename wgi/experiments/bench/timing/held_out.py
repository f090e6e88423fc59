"""Scoring a solver's points on the held-out bags."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wgi.core.bags import Bags
from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.experiments.bench.data import RaceData
from wgi.experiments.bench.problems import Recipe
from wgi.solvers import JointProblem
from wgi.solvers.result import Point, scores_of_new

Scorer = Callable[[Point], float]

# Relative to the spread of the values.
_ROUNDING = 1e-9


def held_out_scorer(problem: JointProblem, data: RaceData, recipe: Recipe) -> Scorer | None:
    """What gives a point's held-out figure, if bags are held out. Raises if they cannot be scored."""
    if data.held_out is None:
        return None
    has_own_bags = problem.has_bags and problem.bags is not data.bags
    has_own_targets = not np.array_equal(problem.y, data.targets.matrix)
    if has_own_bags or has_own_targets:
        raise InputError("the problem has bags or targets of its own")
    bags = data.held_out.bags
    X = bags if problem.has_bags else _made_of(bags, "matrices", problem, data, recipe)
    Z = None if problem.covariates is None else _made_of(bags, "covariates", problem, data, recipe)
    return lambda point: data.held_out_figure(scores_of_new(point, X, Z, not problem.has_bags))


def _made_of(bags: Bags, part: str, problem: JointProblem, data: RaceData, recipe: Recipe) -> Array:
    """What the recipe makes of further bags, which come after the training bags and borrow their labels."""
    n_train = len(data.bags)
    both = Bags([*data.bags, *bags], padding="none")
    larger = replace(data, bags=both, targets=data.targets[np.arange(len(both)) % n_train])
    own = getattr(problem, part)
    found = getattr(recipe.build(larger), part)
    has_same_shape = found.shape == (len(both), *own.shape[1:])
    # Centring moves them all alike, which can be undone.
    if not has_same_shape or np.ptp(found[:n_train] - own, axis=0).max() > _ROUNDING * own.std():
        raise InputError(f"the problem's {part} are not each made from one bag alone")
    return found[n_train:] - (found[0] - own[0])
