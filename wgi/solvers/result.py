"""What every solver gives back."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.bags import as_bags
from wgi.core.errors import InputError
from wgi.core.integration import integrate
from wgi.core.types import Floats
from wgi.core.weights import linear_weights
from wgi.solvers._products.sources import MatrixSource
from wgi.solvers.covariates import Covariates

Block = Literal["w", "r"]


class Point(tuple[Floats, ...]):
    """The tuple (w, r, b), or (w, r, b, v) where there are covariates. The parts are attributes too.

    Parameters
    ----------
    w, r, b, v : arrays
        Shaped as in `Result`.
    """

    __slots__ = ()

    def __new__(cls, w: Floats, r: Floats, b: Floats, v: Floats | None = None) -> "Point":
        return super().__new__(cls, (w, r, b) if v is None else (w, r, b, v))

    def __getnewargs__(self) -> tuple[Floats, ...]:
        return tuple(self)

    @property
    def w(self) -> Floats:
        """The left factor."""
        return self[0]

    @property
    def r(self) -> Floats:
        """The right factor, whose columns are the heads."""
        return self[1]

    @property
    def b(self) -> Floats:
        """The bias."""
        return self[2]

    @property
    def v(self) -> Any:
        """The covariates' coefficients, or None."""
        return self[3] if len(self) > 3 else None

    def _asdict(self) -> dict[str, Floats]:
        return dict(zip("wrbv", self, strict=False))

    def _replace(self, **parts: Floats) -> "Point":
        return Point(**self._asdict() | parts)

    def scaled(self, factor: float) -> "Point":
        """The point whose scores are `factor` times as large.

        Parameters
        ----------
        factor : float
            A positive number.

        Returns
        -------
        Point
            With w and r each multiplied by its square root.
        """
        root = np.sqrt(factor)
        return Point(root * self.w, root * self.r, *(factor * part for part in self[2:]))


def never_late() -> bool:
    """For a method with no time limit."""
    return False


class Status(StrEnum):
    """How a run ended. Each member equals its name in lower case, such as `"converged"`.

    Those from `MAX_ITER` to `FAILED`, except `STOPPED`, come with a `SolverWarning` that gives a remedy.

    Attributes
    ----------
    CONVERGED
        The duality gap is within `tol`; or, at a fixed rank, neither block can gain; or, for `nuclear`, the
        solver says so and the gap is within 1%.
    FINISHED
        The solver returned, and neither a proof nor `solve`'s check shows convergence.
    MAX_ITER, TIME_LIMIT
        A limit stopped it.
    STOPPED
        Your callback stopped it.
    INEXACT
        A subproblem's answer failed its check, or precision was lost.
    INFEASIBLE
        A checked certificate shows that the hard margin cannot be met: two mixtures of bags, one from each
        side, have the same moments to rounding.
    NO_FEASIBLE_POINT
        None was found, but one may exist.
    FAILED
        There was no answer.
    REFUSED, CRASHED, INVALID
        The solver could not honour the problem, raised an error, or returned no point. Only `wgi.benchmark`
        records these, where `solve` would raise.
    """

    CONVERGED = "converged"
    FINISHED = "finished"
    MAX_ITER = "max_iter"
    TIME_LIMIT = "time_limit"
    STOPPED = "stopped"
    INEXACT = "inexact"
    INFEASIBLE = "infeasible"
    NO_FEASIBLE_POINT = "no_feasible_point"
    FAILED = "failed"
    # `solve` raises in these three cases, and a benchmark records them.
    REFUSED = "refused"
    CRASHED = "crashed"
    INVALID = "invalid"


REMEDIES = {
    Status.MAX_ITER: "stopped at its iteration limit before converging. "
    "Raise max_iter, loosen tol, or standardise the features.",
    Status.TIME_LIMIT: "stopped at its time limit before converging. Raise time_limit, or loosen tol.",
    Status.INEXACT: "could not solve a subproblem accurately, so it has not converged. "
    "Standardise the features, or lower C.",
    Status.INFEASIBLE: "found the problem infeasible: no weighting separates the classes. Use a finite C.",
    Status.NO_FEASIBLE_POINT: "found no feasible point, though one may exist. "
    "Use a finite C, more heads, another start or looser constraints.",
    Status.FAILED: "failed. Standardise the features.",
}


class SolverWarning(UserWarning):
    """A solver did not converge, or its answer is degenerate."""


class UnsupportedProblemError(InputError):
    """A solver refuses a problem that it cannot honour."""


class InvalidPointError(InputError):
    """Something other than a (w, r, b) of the problem's shapes."""


class Record(NamedTuple):
    """A row of a solver's history. `bound` is the best lower bound so far."""

    iteration: int
    seconds: float
    objective: float
    bound: float | None


class Row(Record):
    """A `Record` as a callback gets it, with the solver's `metrics`. Numbers added to those are kept too."""

    metrics: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A solver's point, with figures that `solve` computed itself.

    Parameters
    ----------
    w : ndarray of shape (n_scores, n_features, n_heads)
        The left factor of W = w rᵀ.
    r : ndarray of shape (n_features + 1, n_heads)
        The right factor, whose columns are the heads [q; c].
    b : ndarray of shape (n_scores,)
        The bias, which is subtracted from the scores.
    objective : float
        The objective at the point.
    lower_bound : float or None
        No point of any rank has a lower objective. There is none with a cvxpy `penalty` or `matrix_penalty`,
        for a loss with no conjugate, from the alternation above 2,048 features, or where it would not fit in
        memory.
    dual : ndarray of shape (n_bags, n_scores) or None
        The multipliers that prove `lower_bound`, as `JointProblem.certificate` takes them.
    status : Status
        How the run ended.
    n_iter : int
        The number of the solver's own iterations.
    seconds : float
        The solver's time, without compiling, recording and callbacks.
    history : list of Record
        A named tuple (iteration, seconds, objective, bound) for each record. The alternation records both
        steps of a round under the same iteration.
    violation : float
        The point's largest breach of a constraint.
    solver : str
        The solver's name.
    v : ndarray of shape (n_scores, n_covariates) or None
        The covariates' coefficients.
    cpu_seconds : float or None
        The processor time of all the process's threads, over the same stretches as `seconds`.
    """

    w: Floats
    r: Floats
    b: Floats
    objective: float
    lower_bound: float | None
    dual: Floats | None
    status: Status
    n_iter: int
    seconds: float
    history: list[Record]
    violation: float
    solver: str
    v: Floats | None = None
    _metrics: dict[str, Floats] | None = None
    _of_matrices: bool | None = None
    cpu_seconds: float | None = None

    _gap_note = ""

    def __repr__(self) -> str:
        gap = "no bound" if self.gap is None else f"gap={self.gap:.2g}{self._gap_note}"
        return (
            f"Result({self.solver}, {self.status}, objective={self.objective:.6g}, {gap}, "
            f"n_heads={self.n_heads}, n_iter={self.n_iter}, seconds={self.seconds:.2g})"
        )

    def decision_function(self, X: Any, covariates: ArrayLike | None = None) -> Floats:
        """The scores of new bags, or of new matrices if the problem was of matrices.

        Parameters
        ----------
        X : Bags or sequence of arrays of shape (n_instances, n_features), or array of shape (n, a, b)
            In the units of the training data, so standardised as those were. Shards are streamed.
        covariates : array of shape (n, n_covariates), optional
            Needed if, and only if, the problem had covariates.

        Returns
        -------
        ndarray of shape (n,) or (n, n_scores)
            As in scikit-learn, a single score has no axis. With two classes it is positive for the later
            of `problem.classes`, and with more the largest score wins.
        """
        scores = scores_of_new(self.point, X, covariates, bool(self._of_matrices))
        return scores[:, 0] if len(self.b) == 1 else scores

    @property
    def metrics(self) -> dict[str, Floats]:
        """The numbers that the solver recorded or a callback added, by name.

        Each is an array with an entry for each row of `history`. NaN marks a record that lacks one.
        """
        return self._metrics or {}

    @property
    def point(self) -> Point:
        """The tuple (w, r, b), with v if there are covariates."""
        return Point(self.w, self.r, self.b, self.v)

    @property
    def n_heads(self) -> int:
        """The rank that was asked for, or found."""
        return self.r.shape[1]

    @property
    def converged(self) -> bool:
        """Whether the status is `converged`."""
        return self.status is Status.CONVERGED

    @property
    def gap(self) -> float | None:
        """The relative duality gap, `(objective − lower_bound) / abs(objective)`, or None without a bound.

        At a fixed rank it can be wide at a converged point, for two reasons. A local solver's multipliers
        prove only a loose bound: `multistart`, or a solve with `n_heads=None`, gives the tightest. And that
        bound holds for every rank, so what remains is narrowed only by more heads.
        """
        return None if self.lower_bound is None else relative_gap(self.objective, self.lower_bound)


def scores_of_new(point: Point, X: Any, covariates: ArrayLike | None, of_matrices: bool) -> Floats:
    """`Result.decision_function` at any point: (n, scores)."""
    w, r, b = point[:3]
    if of_matrices:
        source = MatrixSource(X)
        shape = (w.shape[1], len(r))
        if source.shape[1:] != shape:
            raise InputError(f"the matrices have shape {source.shape[1:]}, but the model expects {shape}")
        scores = source.products(len(w)).scores(w, r)[0] - b
    else:
        bags = as_bags(X, w.shape[1])
        pooled = integrate(bags, "mean", linear_weights(bags, r[:-1], r[-1]))
        scores = pooled @ w.T.reshape(-1, len(w)) - b
    given = np.empty((0, 0)) if covariates is None else Covariates.checked(covariates, len(scores)).values
    expected = 0 if point.v is None else point.v.shape[1]
    if given.shape[1] != expected:
        raise InputError(f"the model has {expected} covariates, but {given.shape[1]} were given")
    return scores + given @ point.v.T if expected else scores


def relative_gap(objective: float, bound: float) -> float:
    if objective == 0 or not np.isfinite(objective):
        return 0.0 if objective == bound == 0 else np.inf
    return (objective - bound) / abs(objective)
