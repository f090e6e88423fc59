"""The loss term as a round sees it: a smooth loss as it is, and a nonsmooth one by its Moreau envelope."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from wgi.core.checks import check_count, check_number
from wgi.core.types import Floats, Ints
from wgi.solvers.losses import Loss, mean_curvature, weighted_sum
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

# A score within this share of the margin from a kink counts as being at it.
BAND = 0.1
# The first ρ puts about this much curvature into the subproblem, against the regulariser's 1.
_FIRST_CURVATURE = 200
# A bag's ρ falls as this power of its leverage, or else a few outlying bags would set the conditioning.
_LEVERAGE_POWER = 0.8
_LEAST_LEVERAGE = 0.3


@dataclass(frozen=True, eq=False)
class SmoothLoss:
    """The loss term Σ costs · ℓ(y, f), as a function of the scores f.

    Calling it gives its value, and its negative gradient θ.

    Parameters
    ----------
    loss : Loss
        One with a `gradient`.
    y, costs : ndarray of shape (n_bags, n_scores)
        As in `JointProblem`.
    band : float
        `curvatures` are averaged over f ± `band`, so that they see a kink that is near.
    """

    loss: Loss
    y: Floats
    costs: Floats
    band: float

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        values, gradients = self.loss.value_and_gradient(self.y, scores)
        return weighted_sum(self.costs, values), -self.costs * gradients

    def curvatures(self, scores: Floats) -> Floats:
        """The second derivatives, for a preconditioner or a Newton step.

        Parameters
        ----------
        scores : ndarray of shape (n_bags, n_scores)
            Where to take them.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            One for each score, with its cost.
        """
        return self.costs * mean_curvature(self.loss, self.y, scores, self.band)

    def of_bags(self, bags: Ints) -> Self:
        """The sum over some bags alone.

        Parameters
        ----------
        bags : ndarray of int
            Their positions.

        Returns
        -------
        SmoothLoss
            A function of their scores.
        """
        rows: dict[str, Any] = {
            name: value[bags] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **rows)


@dataclass(frozen=True, eq=False)
class MoreauEnvelope(SmoothLoss):
    """A nonsmooth loss term made smooth: the least over g of Σ costs · ℓ(y, g) + θ (g − f) + ½ρ (g − f)².

    Parameters
    ----------
    loss : Loss
        One with a `prox`.
    y, costs : ndarray of shape (n_bags, n_scores)
        As in `JointProblem`.
    band : float
        A score this near to where the envelope is curved gets the curvature ρ.
    theta, rho : ndarray of shape (n_bags, n_scores)
        The multipliers and the penalty parameters.
    period : int, optional
        `Subproblem.update_multipliers` moves θ after this many inner steps.
    """

    theta: Floats
    rho: Floats
    period: int | None = None

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        return self.loss.envelope(self.y, scores, self.costs, self.theta, self.rho)

    def curvatures(self, scores: Floats) -> Floats:
        change = self(scores - self.band)[1] - self(scores + self.band)[1]
        is_curved = change > 1e-6 * self.band * self.rho
        return np.where(is_curved, self.rho, 0.0)


class Smoothing(Protocol):
    """What `AugmentedLagrangian` does. `update` gets back the kind of term that `start` made."""

    def start(self, problem: JointProblem, point: Point) -> SmoothLoss: ...

    def update(self, term: Any, theta: Floats, primal_error: float, dual_error: float) -> SmoothLoss: ...


@dataclass(frozen=True)
class AugmentedLagrangian:
    """The method of multipliers: how `Lagrangian` smooths a loss that has no gradient.

    Each round minimises a `MoreauEnvelope`, whose multipliers θ then move to its negative gradient. The
    penalty parameter ρ follows residual balancing. It rises faster than it falls, since too small a ρ costs
    rounds and too large a one only some steps. The defaults are those of a free rank, where a soft first
    round finds the heads sooner.

    Parameters
    ----------
    first : float, default=1/3
        The first ρ, as a multiple of one at which a round is well conditioned.
    increase : float, default=3.0
        The factor on ρ while the primal error leads.
    decrease : float, default=1.5
        The divisor of ρ while the dual error is over `imbalance` times the primal error.
    imbalance : float, default=10.0
        See `decrease`.
    band : float, default=0.04
        That of the envelope, as a share of the margin.
    period : int or None, default=7
        The multipliers also move within a round, after this many steps. At a fixed rank that would lead to
        worse partial optima.

    References
    ----------
    Rockafellar, Augmented Lagrangians and applications of the proximal point algorithm in convex programming
    (1976).
    """

    _: KW_ONLY
    first: float = 1 / 3
    increase: float = 3.0
    decrease: float = 1.5
    imbalance: float = 10.0
    band: float = 0.04
    period: int | None = 7

    def __post_init__(self) -> None:
        for name in ("first", "increase", "decrease", "imbalance", "band"):
            check_number(name, getattr(self, name))
        if self.period is not None:
            check_count("period", self.period)

    def start(self, problem: JointProblem, point: Point) -> MoreauEnvelope:
        """The first round's loss term.

        Parameters
        ----------
        problem : JointProblem
            One whose loss has a `prox`.
        point : Point
            Where the round starts.

        Returns
        -------
        MoreauEnvelope
            With zero multipliers.
        """
        weights = problem.costs / problem.C
        spread = problem.scores(*point).std(axis=0).max() / np.vdot(point.r, point.r)
        well_conditioned = problem.C
        if spread > 0:
            well_conditioned = min(problem.C, _FIRST_CURVATURE / (spread * weights.sum(axis=0).max()))
        damping = np.maximum(problem.products.leverage, _LEAST_LEVERAGE) ** -_LEVERAGE_POWER
        rho = self.first * well_conditioned * np.where(weights > 0, weights, 1.0) * damping
        band = self.band * problem.score_unit
        return MoreauEnvelope(
            problem.loss, problem.y, problem.costs, band, np.zeros_like(rho), rho, self.period
        )

    def update(
        self, term: MoreauEnvelope, theta: Floats, primal_error: float, dual_error: float
    ) -> MoreauEnvelope:
        """The next round's loss term.

        Parameters
        ----------
        term : MoreauEnvelope
            The last round's.
        theta : ndarray of shape (n_bags, n_scores)
            Its negative gradient where that round ended.
        primal_error, dual_error : float
            The shares of the objective that a larger ρ would remove, and that a more exact round would.

        Returns
        -------
        MoreauEnvelope
            With the new θ and ρ.
        """
        rho = term.rho
        if primal_error > dual_error:
            rho = rho * self.increase
        elif dual_error > self.imbalance * primal_error:
            rho = rho / self.decrease
        return replace(term, theta=theta, rho=rho)


def is_smooth_and_free(problem: JointProblem) -> bool:
    """Whether the loss needs no smoothing, and the rank is free."""
    return problem.n_heads is None and problem.loss.has("gradient")
