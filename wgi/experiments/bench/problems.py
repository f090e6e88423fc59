"""What a race is run on: standardised data with any held-out part, and the problems to make of it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from wgi.core._engine.lazy import map_instances
from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.bags import Bags
from wgi.core.errors import InputError
from wgi.core.scaling import instance_spread, shift_and_scale
from wgi.core.targets import Targets
from wgi.core.types import Array
from wgi.datasets import Dataset
from wgi.estimators.base import decide
from wgi.experiments.evaluate.folds import make_folds, warn_of_leaks
from wgi.experiments.identity import VERSION_MARK, fingerprint
from wgi.methods.brackets import spelled, sweep, variants
from wgi.methods.metrics import METRICS, matrix_metrics
from wgi.solvers import JointProblem
from wgi.solvers.problem import MATRIX_TERMS
from wgi.solvers.result import Point, scores_of_new
from wgi.solvers.user_code import UserCode, calling_user, user_code

_TERMS = ("ridge", "penalty", "constraints", "nonnegative", "anchor", *MATRIX_TERMS)
_SWEPT = ("C", "n_heads")
_KEYS = ("loss", *_TERMS, *_SWEPT)
_MOST_FOLDS = 20


@dataclass(frozen=True, eq=False)
class RaceData:
    """The training bags, and any `held_out` bags with their labels, in the training bags' standard units."""

    bags: Bags
    targets: Targets
    held_out: tuple[Bags, Array] | None
    id: str

    @staticmethod
    def of(data: Dataset, holdout: float | None) -> "RaceData":
        if holdout is not None and not data.has_split:
            data = data.training_part()
            data = replace(data, split=_split(data, holdout))
        train = data.training_part()
        test = None
        if data.has_split:
            warn_of_leaks(data, data, folds := make_folds(data))
            test = data.subset(folds[0].test)
        targets = Targets.of(train.require_labels(), len(train.bags), train.task)
        spread = instance_spread(train.bags)
        scaled = partial(shift_and_scale, spread.mean, spread.scale)
        standardize = partial(map_instances, function=scaled, n_features=data.bags.n_features)
        held_out = None if test is None else (standardize(test.bags), test.require_labels())
        identity = fingerprint(train.bags, targets.task, targets.values, test and (test.bags, test.labels))
        return RaceData(standardize(train.bags), targets, held_out, identity)

    def judge_of(self, problem: JointProblem, recipe: "Recipe") -> Callable[[Point], float] | None:
        """What gives a point's held-out `metric`, if bags are held out. Raises if they cannot be scored."""
        if self.held_out is None:
            return None
        bags, truth = self.held_out
        has_bags = hasattr(problem, "bags")
        is_as_given = np.array_equal(problem.y, self.targets.matrix)
        is_as_given &= type(problem).scores is JointProblem.scores
        if not is_as_given or (has_bags and problem.bags is not self.bags):
            raise InputError("the problem has bags, targets or scores of its own")

        def made(part: str) -> Array:
            """What the recipe makes of the held-out bags, after the training bags and with their labels."""
            n = len(self.bags)
            both = Bags([*self.bags, *bags])
            larger = replace(self, bags=both, targets=self.targets[np.arange(len(both)) % n])
            own = getattr(problem, part)
            found = getattr(recipe.build(larger, {}), part)
            # Centring moves them all alike, which can be undone.
            if found[len(bags) :].shape != own.shape or np.ptp(found[:n] - own, 0).max() > 1e-9 * own.std():
                raise InputError(f"the problem's {part} are not each made from one bag alone")
            return found[n:] - (found[0] - own[0])

        X = bags if has_bags else made("matrices")
        Z = None if problem.covariates is None else made("covariates")
        return lambda point: self._figure(truth, scores_of_new(point, X, Z, not has_bags))

    @property
    def metric(self) -> str:
        return METRICS[self.targets.task][0].name

    def _figure(self, truth: Array, scores: Array) -> float:
        if (task := self.targets.task) == "classification":
            return float(np.mean(self.targets.names[decide(scores)] == truth))
        predicted = scores if task == "regression" else (scores >= 0).astype(float)
        return matrix_metrics(task, truth.reshape(scores.shape), predicted, scores)[self.metric]


def _split(data: Dataset, holdout: float) -> Array:
    """About that share of the bags, made of stratified folds that keep groups whole."""
    share = Fraction(holdout).limit_denominator(_MOST_FOLDS)
    with ignoring_warnings("There are too few bags or groups"):
        folds = make_folds(data, folds=share.denominator)
    n_held = min(max(1, round(share * len(folds))), len(folds) - 1)
    held = np.concatenate([fold.test for fold in folds[:n_held]])
    return np.where(np.isin(np.arange(len(data.bags)), held), "test", "train")


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to make a problem: `JointProblem` with `options`, or else the user's `function` with them.

    `title` is what the loss, C and the heads do not say of it.
    """

    title: str
    options: dict[str, Any]
    function: UserCode | Callable[..., Any] | None = None

    def settles(self, key: str) -> bool:
        return self.function is None and key in self.options

    def build(self, data: RaceData, changes: Mapping[str, Any]) -> JointProblem:
        """The problem on `data`. `changes` may hold `C` and `n_heads`."""
        if self.function is None:
            usual: dict[str, Any] = {"loss": "squared" if data.targets.task == "regression" else "hinge"}
            return JointProblem(data.bags, data.targets, **usual | self.options | dict(changes))
        function = self.function.load if isinstance(self.function, UserCode) else lambda: self.function
        problem = calling_user(self.title, lambda: function()(data.bags, data.targets.labels, **self.options))
        if not isinstance(problem, JointProblem):
            raise InputError(f"{self.title} must return a JointProblem, not {type(problem).__name__}")
        return problem.replace(**changes)


USUAL = Recipe("", {})


def recipes(given: Any) -> Iterator[Recipe]:
    """From `key=value,...`, a dict of the same, `file.py:function[options]` or a function of (bags, y)."""
    if callable(given):
        yield Recipe(getattr(given, "__name__", "problem"), {}, given)
    elif isinstance(given, Mapping):
        yield _from_options(given, {key: getattr(value, "__name__", value) for key, value in given.items()})
    elif not isinstance(given, str):
        raise InputError(f"a problem is text, a dict or a function of (bags, y), not {type(given).__name__}")
    elif ".py" in given.partition("=")[0].lower():
        for variant in variants(given):
            yield Recipe(variant.title, variant.options, user_code(variant.name, "problem"))
    else:
        for variant in sweep(given):
            yield _from_options(variant.options, variant.written)


def _from_options(given: Mapping[str, Any], written: Mapping[str, Any]) -> Recipe:
    options = {"n_heads" if key == "heads" else key: value for key, value in given.items()}
    if unknown := [key for key in options if key not in _KEYS]:
        raise InputError(f"a problem has no option {unknown[0]!r}: it takes {', '.join(_KEYS)}")
    if not isinstance(options.get("nonnegative", False), bool):
        raise InputError(f"nonnegative must be true or false, not {options['nonnegative']!r}")
    title = spelled({key: written[key] for key in _TERMS if options.get(key)})
    return Recipe(title, {key: user_code(value, key) or value for key, value in options.items()})


def data_of(problem: JointProblem) -> Bags | Array:
    return problem.bags if hasattr(problem, "bags") else problem.matrices


def problem_id(problem: JointProblem, data: RaceData, recipe: Recipe) -> str:
    """The fingerprint of all but the data, C and the heads.

    A problem of wgi's own terms has the same however it was written. One that holds the user's code goes
    by its recipe, and ends in the version of that code.
    """
    # What is absent is left out, so that a problem keeps the fingerprint that stored rows have for it.
    absent = () if problem.has_matrix_terms else MATRIX_TERMS
    terms = [getattr(problem, key) for key in ("loss", *_TERMS) if key not in absent]
    numbers: Any = [None if (own := data_of(problem)) is data.bags else own, problem.y, problem.sample_weight]
    numbers += [] if problem.covariates is None else [problem.covariates, problem.covariate_ridge]
    if VERSION_MARK not in (built := fingerprint(type(problem), terms, *numbers)):
        return built
    parts = {key: value for key, value in recipe.options.items() if recipe.function or key not in _SWEPT}
    parts["function of the problem"] = recipe.function
    files = {key: code for key, code in parts.items() if isinstance(code, UserCode)}
    written = parts | {key: code.written for key, code in files.items()}
    name, _, version = fingerprint(written, problem.ridge, problem.anchor, *numbers).partition(VERSION_MARK)
    return name + VERSION_MARK + fingerprint(version, [code.version() for code in files.values()])
