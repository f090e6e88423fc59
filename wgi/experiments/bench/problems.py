"""The problems of a race, as recipes that make them from its data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from wgi.core.bags import Bags
from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.experiments.bench.data import RaceData
from wgi.experiments.identity import VERSION_MARK, fingerprint
from wgi.methods.brackets import spelled, sweep, variants
from wgi.solvers import JointProblem
from wgi.solvers.problem import MATRIX_TERMS
from wgi.solvers.user_code import UserCode, calling_user, user_code

RATIO = "lda"
_TERMS = ("ridge", "penalty", "constraints", "nonnegative", "anchor", *MATRIX_TERMS)
_SWEPT = ("C", "n_heads")
_KEYS = ("loss", *_TERMS, *_SWEPT)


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

    def build(self, data: RaceData, **changes: Any) -> JointProblem:
        """The problem on `data`. `changes` may hold `C` and `n_heads`."""
        if self.function is None:
            usual: dict[str, Any] = {"loss": "squared" if data.targets.task == "regression" else "hinge"}
            return JointProblem(data.bags, data.targets, **usual | self.options | changes)

        def call() -> Any:
            function: Any = self.function.load() if isinstance(self.function, UserCode) else self.function
            return function(data.bags, data.targets.labels, **self.options)

        problem = calling_user(self.title, call)
        if not isinstance(problem, JointProblem):
            raise InputError(f"{self.title} must return a JointProblem, not {type(problem).__name__}")
        return problem.replace(**changes)

    def data_to_use(self, raw: RaceData, usual: RaceData) -> RaceData:
        """The `raw` data for a problem of matrices, whose structure standardising would destroy."""
        if self.function is None:
            return usual
        try:
            problem = self.build(raw)
        except InputError:
            # The function may count on standardised bags.
            if self.build(usual).has_bags:
                return usual
            raise
        return usual if problem.has_bags else raw


USUAL = Recipe("", {})


@dataclass(frozen=True)
class RatioRecipe:
    """The ratio of the scatter between the classes to that within them, as in `solve_lda`."""

    title: str
    shrinkage: float = 1e-3

    def data_to_use(self, raw: RaceData, usual: RaceData) -> RaceData:
        return usual


def recipes(given: Any) -> Iterator[Recipe | RatioRecipe]:
    """From `key=value,...`, a dict of the same, `lda`, `file.py:function` or a function of (bags, y)."""
    if callable(given):
        yield Recipe(getattr(given, "__name__", "problem"), {}, given)
    elif isinstance(given, Mapping):
        yield _from_options(given, {key: getattr(value, "__name__", value) for key, value in given.items()})
    elif not isinstance(given, str):
        raise InputError(f"a problem is text, a dict or a function of (bags, y), not {type(given).__name__}")
    elif given.partition("[")[0].strip().lower() == RATIO:
        for variant in variants(given):
            if unknown := variant.options.keys() - {"shrinkage"}:
                raise InputError(f"the problem {RATIO} has no option {min(unknown)!r}: it takes shrinkage")
            yield RatioRecipe(spelled(variant.written), **variant.options)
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
    return problem.bags if problem.has_bags else problem.matrices


def problem_id(problem: JointProblem, data: RaceData, recipe: Recipe) -> str:
    """The fingerprint of all but the data, C and the heads.

    A problem of wgi's own terms has the same however it was written. One that holds the user's code goes
    by its recipe, and ends in the version of that code.
    """
    own_data = data_of(problem)
    numbers: list[Any] = [None if own_data is data.bags else own_data, problem.y, problem.sample_weight]
    if problem.covariates is not None:
        numbers += [problem.covariates, problem.covariate_ridge]
    terms = [getattr(problem, key) for key in ("loss", *_TERMS)]
    by_terms = fingerprint(type(problem), terms, *numbers)
    if VERSION_MARK not in by_terms:
        return by_terms
    parts = {key: value for key, value in recipe.options.items() if recipe.function or key not in _SWEPT}
    parts["function of the problem"] = recipe.function
    files = {key: code for key, code in parts.items() if isinstance(code, UserCode)}
    written = parts | {key: code.written for key, code in files.items()}
    name, _, version = fingerprint(written, problem.ridge, problem.anchor, *numbers).partition(VERSION_MARK)
    return name + VERSION_MARK + fingerprint(version, [code.version() for code in files.values()])
