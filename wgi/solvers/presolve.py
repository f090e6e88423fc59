"""Presolving: the same problem in the terms in which it is easiest, and the maps between their points.

Three changes leave the optimum alone:

- `span`. The norms do not change with a rotation, and what lies outside the span of the instances adds to
  them and to no score. So N instances need only N features, and n bags only n covariates.
- `offset`. The bias absorbs a matrix that is subtracted from every Āᵢ, and a vector from all the covariates.
- `units`. Dividing every Āᵢ by s multiplies W and the objective by s, once C and `covariate_ridge` are
  multiplied by s and `ridge` is divided by it.

No term involves the bias, so every problem shares the second. A penalty or constraint may share no other.
"""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.solvers._products import reductions
from wgi.solvers._products.gathered import GatheredSource, Gathering
from wgi.solvers._products.reductions import Basis, Extent, Offset, Span, Standardized
from wgi.solvers.covariates import Covariates
from wgi.solvers.duality import Duality
from wgi.solvers.result import Point

INVARIANCES = ("offset", "units", "span")
# Covariates are centred from this many spreads on.
_FAR_COVARIATES = 3.0
# Those of more bags are not rotated, which would cost more than the products that it saves.
_MOST_ROTATED_BAGS = 1000

Problem = TypeVar("Problem", bound=Duality)


class _ReducedCovariates(NamedTuple):
    """Covariates less any `centre`, in a `basis`."""

    covariates: Covariates | None
    centre: Floats | None = None
    basis: Basis = None


_NO_COVARIATES = _ReducedCovariates(None)


@dataclass(frozen=True, eq=False)
class Presolved(Generic[Problem]):
    """A problem in easier terms, as `JointProblem.presolved` gives it, and the maps between their points.

    Parameters
    ----------
    stated : JointProblem
        The problem as it was given.
    problem : JointProblem
        The easier one. Where nothing was worth changing, it is `stated` itself.
    unit : float
        Its objective, bounds and multipliers over those of `stated`.
    """

    stated: Problem
    problem: Problem
    unit: float = 1.0
    _left: Basis = None
    _right: Basis = None
    _offset: Offset | None = None
    _covariates: _ReducedCovariates = _NO_COVARIATES

    @property
    def is_centred(self) -> bool:
        """Whether an offset was taken out."""
        return self._offset is not None or self._covariates.centre is not None

    def reduced(self, point: Point) -> Point:
        """From the terms of `stated` to those of `problem`.

        Parameters
        ----------
        point : Point
            Any part of it outside the span is dropped.

        Returns
        -------
        Point
            One with the same scores.
        """
        if self.problem is self.stated:
            return point
        w = _coordinates(self._left, point.w)
        r = _coordinates(self._right, point.r)
        v = None if point.v is None else _coordinates(self._covariates.basis, point.v.T).T
        root = np.sqrt(self.unit)
        return Point(root * w, root * r, point.b - self._absorbed(w, r, point.v), v)

    def restored(self, point: Point) -> Point:
        """From the terms of `problem` to those of `stated`.

        Parameters
        ----------
        point : Point
            A point of `problem`.

        Returns
        -------
        Point
            One with the same scores.
        """
        if self.problem is self.stated:
            return point
        root = np.sqrt(self.unit)
        w = point.w / root
        r = point.r / root
        v = None if point.v is None else _combined(self._covariates.basis, point.v.T).T
        b = point.b + self._absorbed(w, r, v)
        return Point(_combined(self._left, w), _combined(self._right, r), b, v)

    def _absorbed(self, w: Floats, r: Floats, v: Any) -> Floats | float:
        """What centring takes from each score."""
        of_heads = 0.0 if self._offset is None else self._offset(w, r)
        return of_heads if self._covariates.centre is None else of_heads + v @ self._covariates.centre


class Presolvable(Duality):
    """The side of `JointProblem` that restates it."""

    def presolved(self, invariances: Collection[str] = INVARIANCES) -> Presolved[Self]:
        """The same problem on centred data, in a unit near 1, and in the span of the instances.

        Each change is made only if the problem's terms allow it and its data gain by it. Problems that
        `replace` made share the work.

        Parameters
        ----------
        invariances : collection of {"offset", "units", "span"}, optional
            The changes that may be made. By default, all.

        Returns
        -------
        Presolved
            The new `problem`, and the maps between the points of the two.
        """
        if unknown := set(invariances) - set(INVARIANCES):
            raise InputError(f"invariances must be among {', '.join(INVARIANCES)}, not {min(unknown)!r}")
        may_centre = "offset" in invariances
        may_scale = "units" in invariances and self.is_plain
        may_rotate = "span" in invariances and not self.has_cvxpy_terms

        span = Span(self._source)
        if may_rotate:
            span = _once(reductions.in_span, span.source) or span
        standard = Standardized(span.source)
        if may_centre or may_scale:
            choices = (may_centre, may_scale)
            found = _once(reductions.standardized, span.source, *choices, n_columns=self._n_vectors)
            standard = found or standard
        linear = _ReducedCovariates(self._covariates)
        if self._covariates is not None:
            linear = _once(_reduced_covariates, self._covariates, may_centre, may_rotate) or linear
        if standard.source is self._source and linear.covariates is self._covariates:
            return Presolved(self, self)

        changed = copy.copy(self)
        vars(changed).update(_source=standard.source, _covariates=linear.covariates)
        unit = standard.unit
        if unit != 1:
            changed = changed.replace(
                C=self.C * unit, ridge=self.ridge / unit, covariate_ridge=self.covariate_ridge * unit
            )
        return Presolved(self, changed, unit, span.left, span.right, standard.offset, linear)

    def gathered(self) -> tuple[Self, Gathering | None]:
        """A free problem of matrices on its seen entries alone, if those are few. It has the same points.

        Returns
        -------
        problem : JointProblem
            One with a shorter y, in which each score has its own matrices; or else this one.
        gathering : Gathering or None
            Its `scattered` takes the new problem's scores or multipliers to the shape of this one's y.
        """
        is_free = self.n_heads is None and self.is_plain and not self.is_hard_margin
        if not (is_free and self.has_entry_weights) or self.has_bags or self.covariates is not None:
            return self, None
        if not self.products.is_shared:
            return self, None
        gathering = Gathering.of(self.sample_weight > 0, self.matrices)
        if gathering is None:
            return self, None
        changed = copy.copy(self)
        vars(changed).update(
            _source=GatheredSource(self._source, gathering),
            y=gathering.gathered(self.y),
            sample_weight=gathering.gathered(self.sample_weight) * gathering.is_seen,
            costs=gathering.gathered(self.costs) * gathering.is_seen,
        )
        return changed, gathering


def _once(make: Callable[..., Any], data: Any, *choices: bool, **hints: Any) -> Any:
    """What `make` gives, which is kept with the `data`. The `hints` count only the first time."""
    key = (make, *choices)
    if key not in data.reductions:
        data.reductions[key] = make(data, *choices, **hints)
    return data.reductions[key]


def _reduced_covariates(
    covariates: Covariates, may_centre: bool, may_rotate: bool
) -> _ReducedCovariates | None:
    values = covariates.values
    if values.dtype != np.float64:
        # They were rounded to save memory, which a copy would spend.
        return None
    sample = values[reductions.sampled(len(values))]
    extent = Extent.of(sample)
    centre = None
    basis = None
    if may_centre and extent.centre > _FAR_COVARIATES * extent.spread:
        centre = np.median(sample, axis=0)
        values = values - centre
    if may_rotate and len(values) <= _MOST_ROTATED_BAGS and reductions.is_worth_rotating(*values.shape):
        basis, values = reductions.rotated(values)
    return None if values is covariates.values else _ReducedCovariates(Covariates(values), centre, basis)


def _coordinates(basis: Basis, array: Floats) -> Floats:
    return array if basis is None else _combined(basis.T, array)


def _combined(basis: Basis, array: Floats) -> Floats:
    """`basis` times each matrix of `array`. A further row, which is the c of r, stays as it is."""
    if basis is None:
        return array
    if array.ndim == 3:
        return np.stack([_combined(basis, matrix) for matrix in array])
    height, width = basis.shape
    # Paths spend most of their solves at W = 0.
    own = basis @ array[:width] if array[:width].any() else np.zeros((height, array.shape[1]))
    return np.vstack([own, array[width:]])
