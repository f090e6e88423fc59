"""Check the method's identities on the user's own data, against NumPy and the literal formulas."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.limits import require_memory
from wgi.core.augmented_moments import augmented_moments
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.integration import STATISTICS, integrate
from wgi.core.scaling import standardized
from wgi.core.scatter import scatter_matrices
from wgi.core.targets import Targets
from wgi.core.types import Floats, Ints
from wgi.core.weights import linear_weights
from wgi.solvers.continuation import critical_point
from wgi.solvers.losses import likelihood_loss
from wgi.solvers.problem import JointProblem

_MOST_BAGS = 10_000
_MOST_MOMENT_VALUES = 1e7
_MOST_PAIRED_BAGS = 100
_MOST_PATH_BAGS = 1000
_MOST_PAIR_OPERATIONS = 1e10
_EPSILON = 0.1
_COST = 0.1


@dataclass(frozen=True)
class Check:
    """One identity: its largest error relative to the largest entry, over `n_bags` bags."""

    name: str
    error: float
    n_bags: int
    passed: bool


@dataclass(frozen=True)
class Verification:
    checks: tuple[Check, ...]
    tolerance: float

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def errors(self) -> dict[str, float]:
        return {check.name: check.error for check in self.checks}

    def __str__(self) -> str:
        return "\n".join(
            f"{check.name:<42} {check.error:8.1e}  {'ok' if check.passed else 'FAILED'}"
            for check in self.checks
        )


def verify(
    bags: BagsLike,
    y: ArrayLike | None = None,
    *,
    tolerance: float = 1e-10,
    random_state: int = 0,
    task: str | None = None,
) -> Verification:
    """Check the method's identities on standardised instances, against NumPy and the literal formulas.

    They are that q = 0, c = 1 is unweighted integration for every statistic, and that the weighted mean is
    Ā r. Given `y`, also that the unweighted model is provably the optimum at the start of `weighted`'s path
    and, for classes, that the closed-form scatter equals the pair sums.

    Parameters
    ----------
    bags : Bags, or a list of arrays of shape (n_instances, n_features)
        Many or wide bags are sampled; each check says how many it used.
    y : array of shape (n_bags,) or (n_bags, n_scores), optional
        Classes, a 0/1 matrix of labels, or numbers.
    tolerance : float, default=1e-10
        The largest relative error that passes.
    random_state : int, default=0
        Seeds the samples of bags and the trial weighting.
    task : {"classification", "multilabel", "regression"}, optional
        What y holds. By default it is inferred, as in `make_method`.

    Returns
    -------
    Verification
        Its `checks`, their `errors`, and whether all `passed`.
    """
    bags = standardized(as_bags(bags))
    n = len(bags)
    m = bags.n_features
    require_memory(40 * m * m, f"Verifying {m:,} features", "Verify a subset of the features.")
    rng = np.random.default_rng(random_state)
    checks = []

    def compare(name: str, found: Floats, expected: Floats, n_bags: int) -> None:
        largest = np.abs(expected).max()
        # Standardised data has entries near 1, so a largest entry this small is a zero, to rounding.
        error = float(np.abs(found - expected).max() / (largest if largest > 1e-12 else 1.0))
        checks.append(Check(name, error, n_bags, error <= tolerance))

    order = rng.permutation(n)[: int(np.clip(_MOST_MOMENT_VALUES / m**2, 2, _MOST_BAGS))]
    sample = bags[np.sort(order)].load()
    neutral = linear_weights(sample, np.zeros(m), 1.0)
    references = [_numpy_statistics(bag) for bag in sample]
    for statistic in STATISTICS:
        found = integrate(sample, statistic, neutral, epsilon=_EPSILON)
        expected = np.array([reference[statistic] for reference in references])
        compare(f"q=0, c=1 gives the unweighted {statistic}", found, expected, len(sample))

    r = rng.standard_normal(m + 1)
    weighted_mean = integrate(sample, "mean", linear_weights(sample, r[:-1], r[-1]))
    compare("the weighted mean is moments @ r", weighted_mean, augmented_moments(sample) @ r, len(sample))

    targets = None if y is None else Targets.of(y, n, task)
    if targets is not None and targets.varying.any():
        # Each score's extremes keep every class and label in the sample.
        matrix = targets.matrix
        chosen = np.union1d(order[:_MOST_PATH_BAGS], [*matrix.argmin(axis=0), *matrix.argmax(axis=0)])
        for name, ratio in _path_start(bags[chosen].load(), targets[chosen]).items():
            compare(name, np.array(ratio), np.array(1.0), len(chosen))
    if targets is not None and targets.task == "classification":
        codes = targets.values
        chosen = _paired_sample(codes, m, rng)
        paired = bags[chosen].load()
        codes = codes[chosen]
        both = zip(scatter_matrices(paired, codes), _pair_sums(paired, codes), strict=True)
        for name, (found, expected) in zip(("between", "within"), both, strict=True):
            compare(f"{name} scatter is the sum over pairs", found, expected, len(paired))
    return Verification(tuple(checks), tolerance)


def _path_start(bags: Bags, targets: Targets) -> dict[str, float]:
    """The solver's critical strength and its bound there, each over its value by the literal formulas."""
    means = np.array([bag.mean(axis=0) for bag in bags])
    targets = targets.to_learn(np.ones(len(bags)))[0]
    problem = JointProblem(bags, targets, _COST, None, loss=likelihood_loss(targets), covariates=means)
    critical = critical_point(problem)
    scores = means @ critical.point.v.T - critical.point.b
    alpha = problem.balanced(-_COST * problem.loss.gradient(problem.y, scores) * problem.dual_signs)
    theta = alpha * problem.dual_signs
    matrix = sum(np.kron(own[:, None], _moments(bag)) for own, bag in zip(theta, bags, strict=True))
    unweighted = np.square(critical.point.v).sum() / 2 + _COST * problem.loss.value(problem.y, scores).sum()
    bound = critical.problem_at(1.0).certificate(critical.factor * alpha).bound
    sigma = max(float(np.linalg.norm(matrix, 2)), critical.least_sigma)
    return {
        "the path starts at the unweighted model": bound / (critical.factor * unweighted),
        "heads enter at the critical strength": critical.factor * sigma,
    }


def _moments(bag: Floats) -> Floats:
    return np.column_stack([bag.T @ bag, bag.sum(axis=0)]) / len(bag)


def _numpy_statistics(bag: Floats) -> dict[str, Floats]:
    size, m = bag.shape
    mean = bag.mean(axis=0)
    covariance = np.atleast_2d(np.cov(bag, rowvar=False)) if size > 1 else np.zeros((m, m))
    var = np.diag(covariance)
    cov = covariance[np.triu_indices(m)]
    augmented = np.column_stack([bag, np.ones(size)])
    values, vectors = np.linalg.eigh(augmented.T @ augmented / size + _EPSILON * np.eye(m + 1))
    return {
        "mean": mean,
        "var": var,
        "cov": cov,
        "mean_var": np.concatenate([mean, var]),
        "mean_cov": np.concatenate([mean, cov]),
        "log_cov": ((vectors * np.log(values)) @ vectors.T)[np.triu_indices(m + 1)],
    }


def _paired_sample(codes: Ints, m: int, rng: np.random.Generator) -> Ints:
    """Few enough bags to loop over their pairs, with both kinds of pair among them where possible."""
    size = int(np.clip(np.sqrt(_MOST_PAIR_OPERATIONS / m**3), 4, _MOST_PAIRED_BAGS))
    order = rng.permutation(len(codes))
    commonest = codes[order] == np.bincount(codes).argmax()
    return np.unique(np.concatenate([order[commonest][:2], order[~commonest][:1], order[:size]]))


def _pair_sums(bags: Bags, codes: Ints) -> tuple[Floats, Floats]:
    moments = [_moments(bag) for bag in bags]
    between, within = np.zeros((2, bags.n_features + 1, bags.n_features + 1))
    for i, j in combinations(range(len(bags)), 2):
        difference = moments[i] - moments[j]
        total = within if codes[i] == codes[j] else between
        total += difference.T @ difference
    return between, within
