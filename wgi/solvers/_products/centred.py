"""Products with matrices less a common one and in another unit, which copy no data."""

from functools import cached_property, partial

import numpy as np

from wgi.core.covariance import Covariance
from wgi.core.types import Floats, Ints
from wgi.solvers._products import Products, checked_factors
from wgi.solvers._products.pullback import Gradients, Line, Pullback, Scorer


class _Derived(Products):
    """(Āᵢ − M) / `unit`, by way of the `inner` products."""

    def __init__(self, inner: Products, unit: float) -> None:
        self.inner = inner
        self.unit = unit
        self.shape = inner.shape
        self.n_values = inner.n_values

    def working_values(self, n_scores: int, n_heads: int) -> float:
        return self.inner.working_values(n_scores, n_heads) + self.shape[0] * self.shape[1]

    @property
    def is_symmetric(self) -> bool:
        return self.inner.is_symmetric

    @cached_property
    def covariance(self) -> Covariance:
        axes, variances, rest = self.inner.covariance
        return Covariance(axes, variances / self.unit, rest / self.unit)

    def _inner_heads(self, r: Floats) -> Floats:
        """The scores are those of `inner` at these heads, plus a cheap further term."""
        return r / self.unit

    def _in_own_heads(self, gradient: Floats) -> Floats:
        """A gradient in r, from that in `_inner_heads`."""
        return gradient / self.unit

    def _scores(self, scorer: Scorer, term: Scorer, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        w, r = checked_factors(w, r, *self.shape[1:])
        scores, pullback = scorer(w, self._inner_heads(r))
        added, of_term = term(w, r)
        return scores + added, self._pullback(pullback, of_term)

    def _pullback(self, inner: Pullback, of_term: Pullback) -> Pullback:
        def gradients(coefficients: Floats) -> Gradients:
            in_w, in_heads = inner(coefficients)
            added_w, added_r = of_term(coefficients)
            return in_w + added_w, self._in_own_heads(in_heads) + added_r

        def line(dw: Floats, dr: Floats) -> Line:
            linear, quadratic, at = inner.line(dw, self._inner_heads(dr))
            added = of_term.line(dw, dr)
            return Line(
                linear + added.linear,
                quadratic + added.quadratic,
                lambda t: self._pullback(at(t), added.at(t)),
            )

        return Pullback(gradients, line)


class Centred(_Derived):
    """M is `centre`. It is subtracted from each product, which so keeps the rounding of `inner`'s."""

    def __init__(self, inner: Products, centre: Floats, unit: float) -> None:
        super().__init__(inner, unit)
        self.centre = centre

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        rows, columns = self.inner.entry_bounds
        sizes = np.sqrt(np.abs(self.centre))
        root = np.sqrt(self.unit)
        return (rows + sizes.max(axis=1)) / root, (columns + sizes.max(axis=0)) / root

    def pool(self, r: Floats) -> Floats:
        return (self.inner.pool(r) - self.centre @ r) / self.unit

    def adjoint(self, w: Floats) -> Floats:
        return (self.inner.adjoint(w) - self.centre.T @ w) / self.unit

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        return self._scores(self.inner.scores, self._term, w, r)

    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        return partial(self._scores, self.inner.scores_of(bags, False), self._term)

    def _term(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        """−⟨Wₗ, M⟩ / `unit`, which all the bags share."""
        pooled = self.centre @ r

        def gradients(coefficients: Floats) -> Gradients:
            totals = -coefficients.sum(axis=0)[:, None, None] / self.unit
            return totals * pooled, self.centre.T @ (totals * w).sum(axis=0)

        scores = -w.reshape(len(w), -1) @ pooled.ravel() / self.unit
        return scores, Pullback.by_scores(self._term, w, r, gradients)

    def combine(self, coefficients: Floats) -> Floats:
        totals = coefficients.sum(axis=0)[:, None, None]
        return (self.inner.combine(coefficients) - totals * self.centre) / self.unit

    def jacobian_rows(self, w: Floats, r: Floats, bags: Ints, scores: Ints) -> tuple[Floats, Floats]:
        in_w, in_r = self.inner.jacobian_rows(w, r, bags, scores)
        return (in_w - self.centre @ r) / self.unit, (in_r - (self.centre.T @ w)[scores]) / self.unit


class Shifted(_Derived):
    """For bags whose instances are μ + d: `origin` is μ, `inner` has the moments D̄ᵢ of d, and M is μ [μ; 1]ᵀ.

    Then (Āᵢ − M) [q; c] = D̄ᵢ [q; c + μᵀq] + μ d̄ᵢᵀq, with d̄ᵢ the bag's mean of d. Nothing in that is of the
    size of μ², so the spread keeps the digits that raw moments would round away.
    """

    def __init__(self, inner: Products, origin: Floats, unit: float) -> None:
        super().__init__(inner, unit)
        self.origin = origin
        self.means = inner.pool(np.eye(1, len(origin) + 1, len(origin)).T)[:, :, 0]

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        # An entry is at most s s + s |μ| + |μ| s, which is below (1 + t)(s + |μ|/t)(s + |μ|/t) for any t.
        spreads = self.inner.entry_bounds[0]
        distances = np.abs(self.origin)
        t = max(1.0, distances.sum() / (np.median(spreads.sum(axis=1)) or np.inf))
        rows = np.sqrt((1 + t) / self.unit) * (spreads + distances / t)
        return rows, np.column_stack([rows, np.full(len(rows), ((1 + t) * self.unit) ** -0.5)])

    def _inner_heads(self, r: Floats) -> Floats:
        return np.vstack([r[:-1], r[-1] + self.origin @ r[:-1]]) / self.unit

    def _in_own_heads(self, gradient: Floats, through_origin: Floats | float = 0.0) -> Floats:
        """A gradient in r, from that in `_inner_heads` and that in the q of the term μ d̄ᵀq."""
        in_c = gradient[..., -1:, :]
        in_q = gradient[..., :-1, :] + self.origin[:, None] * in_c + through_origin
        return np.concatenate([in_q, in_c], axis=-2) / self.unit

    def _origin_term(self, means: Floats, r: Floats) -> Floats:
        return self.origin[:, None] * (means @ r[:-1] / self.unit)[:, None]

    def pool(self, r: Floats) -> Floats:
        return self.inner.pool(self._inner_heads(r)) + self._origin_term(self.means, r)

    def adjoint(self, w: Floats) -> Floats:
        through_origin = self.means[:, None, :, None] * (self.origin @ w)[:, None]
        return self._in_own_heads(self.inner.adjoint(w), through_origin)

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        return self._scores(self.inner.scores, partial(self._term, self.means), w, r)

    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        return partial(self._scores, self.inner.scores_of(bags, False), partial(self._term, self.means[bags]))

    def _term(self, means: Floats, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        """The scores of μ d̄ᵀq."""
        at_origin = self.origin @ w
        weights = means @ r[:-1] / self.unit

        def gradients(coefficients: Floats) -> Gradients:
            in_q = means.T @ (coefficients @ at_origin) / self.unit
            return self.origin[:, None] * (coefficients.T @ weights)[:, None], np.vstack([in_q, 0 * r[-1]])

        return weights @ at_origin.T, Pullback.by_scores(partial(self._term, means), w, r, gradients)

    def combine(self, coefficients: Floats) -> Floats:
        return uncentred(self.inner.combine(coefficients), self.origin) / self.unit

    def jacobian_rows(self, w: Floats, r: Floats, bags: Ints, scores: Ints) -> tuple[Floats, Floats]:
        in_w, in_heads = self.inner.jacobian_rows(w, self._inner_heads(r), bags, scores)
        means = self.means[bags]
        through_origin = means[:, :, None] * (self.origin @ w)[scores, None]
        return in_w + self._origin_term(means, r), self._in_own_heads(in_heads, through_origin)


def uncentred(moments: Floats, origin: Floats) -> Floats:
    """Āᵢ − μ [μ; 1]ᵀ for each of the `moments` D̄ᵢ of `Shifted`, or for sums of them."""
    means = moments[:, :, -1:]
    crossed = means * origin
    return np.concatenate([moments[:, :, :-1] + crossed + crossed.mT, means], axis=2)
