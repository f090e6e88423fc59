"""The losses ℓ(y, f) of the joint problem, each with the convex conjugate that certifies it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import entr, expit

from wgi.core._engine.compiled import kernel
from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.core.targets import Targets, probabilities
from wgi.core.types import Floats
from wgi.solvers._common import lazy_cvxpy as cp
from wgi.solvers.user_code import loaded

# The share by which a slope outside the conjugate's domain is shrunk at each try. The last makes it zero.
_SHRINKINGS = (*np.logspace(-12, -1, 12), 0.3, 0.5, 0.5, 1.0)
_LARGEST_EXPONENT = 700.0


class Loss:
    """A convex loss ℓ(y, f) that is bounded below. Subclass it for your own.

    Only `value` is required, and each solver says which other methods it needs. With only `value` and
    `gradient`, a problem is solved at a fixed rank, and has no lower bound. Every bound rests on
    `conjugate`, so `JointProblem` checks the Fenchel–Young inequality at some trial scores, and refuses a
    loss whose methods disagree. The methods from `value_and_gradient` on are derived from the others, and
    are worth overriding only for speed or exactness.

    Attributes
    ----------
    task : {"classification", "regression"}, default="classification"
        Whether the targets y are ±1 or numbers.
    is_of_margin : bool, default=False
        Whether its multipliers are given as α, with θ = α y, instead of as θ itself.

    Notes
    -----
    A model with your own loss is saved with `pickle`, unless the loss is named as `file.py:name`. A model
    file then keeps only that name, and predicts without your file, but has no `predict_proba`.
    """

    task: ClassVar[str] = "classification"
    is_of_margin: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """What messages and tables call it: by default, its class's name."""
        return type(self).__name__

    def value(self, y: Floats, f: Floats) -> Floats:
        """The loss ℓ(y, f).

        Parameters
        ----------
        y, f : ndarray of shape (n_bags, n_scores)
            The targets and the scores.

        Returns
        -------
        ndarray of shape (n_bags, n_scores) or (n_bags,)
            A loss for each score, or for each bag.
        """
        raise NotImplementedError

    def gradient(self, y: Floats, f: Floats) -> Floats:
        """The derivative ∂ℓ/∂f of a smooth loss.

        Parameters
        ----------
        y, f : ndarray of shape (n_bags, n_scores)
            The targets and the scores.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            The derivative in each score.
        """
        raise NotImplementedError

    def prox(self, y: Floats, f: Floats, step: Floats) -> Floats:
        """The proximal map of a nonsmooth loss.

        Parameters
        ----------
        y, f : ndarray of shape (n_bags, n_scores)
            The targets and the scores.
        step : ndarray of shape (n_bags, 1) or (n_bags, n_scores)
            Each bag's step, or each score's if they have weights of their own.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            The g that minimises step · ℓ(y, g) + ½(g − f)².
        """
        raise NotImplementedError

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        """The convex conjugate: the supremum over f of slope · f − ℓ(y, f).

        Parameters
        ----------
        y, slope : ndarray of shape (n_bags, n_scores)
            The targets, and the conjugate's argument.

        Returns
        -------
        ndarray
            Shaped as `value`, and infinite where the supremum is unbounded.
        """
        raise NotImplementedError

    def cvxpy(self, y: Floats, f: Any) -> Any:
        """The loss as a cvxpy expression, for the solvers that use cvxpy.

        Parameters
        ----------
        y : ndarray of shape (n_bags, n_scores)
            The targets.
        f : cvxpy.Expression of shape (n_bags, n_scores)
            The scores.

        Returns
        -------
        cvxpy.Expression
            Convex in f, and shaped as `value`.
        """
        raise NotImplementedError

    def probabilities(self, f: Floats) -> Floats:
        """The model's probabilities, for a loss that is a likelihood. It serves `predict_proba`.

        Parameters
        ----------
        f : ndarray of shape (n_bags, n_scores)
            The scores.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            The probability that each y is +1.
        """
        raise NotImplementedError

    def has(self, method: str) -> bool:
        """Whether the subclass defines an optional method.

        Parameters
        ----------
        method : str
            Its name, such as "gradient".

        Returns
        -------
        bool
            False where only the placeholder of `Loss` is there.
        """
        return getattr(type(self), method) is not getattr(Loss, method)

    def value_and_gradient(self, y: Floats, f: Floats) -> tuple[Floats, Floats]:
        """`value` and `gradient` at once, which for some losses costs no more than either.

        Parameters
        ----------
        y, f : ndarray of shape (n_bags, n_scores)
            The targets and the scores.

        Returns
        -------
        value : ndarray of shape (n_bags, n_scores) or (n_bags,)
            As from `value`.
        gradient : ndarray of shape (n_bags, n_scores)
            As from `gradient`.
        """
        return self.value(y, f), self.gradient(y, f)

    def curvature(self, y: Floats, f: Floats) -> Floats:
        """The second derivative ∂²ℓ/∂f² of a smooth loss, for second-order solvers.

        It is exact for the built-in losses, and by default a central difference of `gradient`.

        Parameters
        ----------
        y, f : ndarray of shape (n_bags, n_scores)
            The targets and the scores.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            The diagonal of each bag's Hessian. Of the built-in losses only `multinomial` has more: its
            Hessian is diag(p) − p pᵀ, with p = `probabilities(f)`.
        """
        if not self.has("gradient"):
            raise InputError(f"the loss {self.name} has no gradient, and so no curvature")
        curvatures = np.empty_like(f, dtype=np.float64)
        for score, direction in enumerate(np.eye(curvatures.shape[1])):
            step = 1e-6 * (1 + np.abs(f[:, [score]]))
            change = self.gradient(y, f + step * direction) - self.gradient(y, f - step * direction)
            curvatures[:, score] = change[:, score] / (2 * step[:, 0])
        return curvatures

    def subgradient(self, y: Floats, f: Floats) -> Floats:
        """The gradient; or from the proximal map, an exact subgradient at scores within rounding of f.

        Parameters
        ----------
        y, f : ndarray of shape (n_bags, n_scores)
            The targets and the scores.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            A slope in each score.
        """
        if self.has("gradient"):
            return self.gradient(y, f)
        if not self.has("prox"):
            raise InputError(f"the loss {self.name} has neither a gradient nor a prox to take one from")
        step = 1e-8 * (1 + np.abs(f).max(axis=1, keepdims=True))
        return (f - self.prox(y, f, step)) / step

    def envelope(
        self, y: Floats, f: Floats, costs: Floats, theta: Floats, rho: Floats
    ) -> tuple[float, Floats]:
        """A nonsmooth loss made smooth: the least over g of Σ costs · ℓ(y, g) + θ (g − f) + ½ρ (g − f)².

        That is the augmented Lagrangian, and but for a constant the Moreau envelope at f − θ/ρ.

        Parameters
        ----------
        y, f : ndarray of shape (n_bags, n_scores)
            The targets and the scores.
        costs, theta, rho : ndarray of shape (n_bags, n_scores)
            Each entry's cost, multiplier θ and penalty parameter ρ.

        Returns
        -------
        value : float
            The least sum.
        theta : ndarray of shape (n_bags, n_scores)
            The next multipliers θ + ρ (g − f), which are its negative gradient in f.
        """
        steps = costs / rho
        if (steps == steps[:, :1]).all():
            # A loss that couples a bag's scores can take only one step for the bag.
            steps = steps[:, :1]
        nearer = self.prox(y, f - theta / rho, steps)
        change = rho * (nearer - f)
        value = weighted_sum(costs, self.value(y, nearer)) + np.vdot(theta + change / 2, nearer - f)
        return float(value), theta + change

    def within_domain(self, y: Floats, slope: Floats) -> Floats:
        """Shrink slopes until their conjugate is finite. That of zero is, since ℓ is bounded below.

        Parameters
        ----------
        y, slope : ndarray of shape (n_bags, n_scores)
            The targets, and any argument of `conjugate`.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            Slopes in the conjugate's domain.
        """
        if not self.has("conjugate"):
            return slope
        for shrinking in _SHRINKINGS:
            with np.errstate(all="ignore"):
                is_inside = np.isfinite(self.conjugate(y, slope)).reshape(len(y), -1)
            if is_inside.all():
                break
            slope = np.where(is_inside, slope, slope * (1 - shrinking))
        return slope

    def balanced(self, y: Floats, theta: Floats) -> Floats:
        """Shrink multipliers until each score's sum to zero, as the free bias demands of the dual.

        Parameters
        ----------
        y, theta : ndarray of shape (n_bags, n_scores)
            The targets, and multipliers θ within the loss's domain.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            Multipliers that are still within it.
        """
        return theta * balancing_factors(theta, np.arange(theta.shape[1]))


def costs_of(costs: Floats, shape: tuple[int, ...]) -> Floats:
    """The costs of losses of this shape: one for each entry of y, or one that a bag's scores share."""
    return costs if shape == costs.shape else costs[:, 0].reshape(shape)


def weighted_sum(costs: Floats, losses: Floats) -> float:
    """Σ costs · losses."""
    return float(np.vdot(costs_of(costs, np.shape(losses)), losses))


def mean_curvature(loss: Loss, y: Floats, f: Floats, reach: float) -> Floats:
    """The curvature averaged over f ± `reach`, which unlike `curvature` sees a kink that is near."""
    if isinstance(loss, Logistic | Multinomial):
        # These have no kink, and moving all of a bag's scores together leaves the second's gradient as it is.
        return loss.curvature(y, f)
    return np.abs(loss.gradient(y, f + reach) - loss.gradient(y, f - reach)) / (2 * reach)


def balancing_factors(signed: Floats, scores: Any) -> Floats:
    """Factors of at most 1 that shrink each score's heavier sign until its `signed` entries sum to zero."""
    # Each score has two bins, for its negative entries and for its positive ones.
    sides = np.where(signed > 0, 2 * scores + 1, 2 * scores)
    totals = np.bincount(sides.ravel(), np.abs(signed).ravel(), 2 * np.max(scores) + 2).reshape(-1, 2)
    lighter = totals.min(axis=1, keepdims=True)
    return np.divide(lighter, totals, out=np.ones_like(totals), where=totals > lighter).ravel()[sides]


class _AtOnce(Loss):
    """A loss whose `value_and_gradient` finds both for the cost of one."""

    def value(self, y: Floats, f: Floats) -> Floats:
        return self.value_and_gradient(y, f)[0]

    def gradient(self, y: Floats, f: Floats) -> Floats:
        return self.value_and_gradient(y, f)[1]


class _MarginLoss(Loss):
    """A loss of y f alone. Its gradient is −a y, with a from 0 to `_steepest`."""

    is_of_margin = True
    _steepest: ClassVar[float] = 1.0

    def within_domain(self, y: Floats, slope: Floats) -> Floats:
        return -y * np.clip(-y * slope, 0.0, self._steepest)


@kernel
def _hinge_envelope(
    y: Floats, f: Floats, costs: Floats, theta: Floats, rho: Floats, updated: Floats
) -> float:
    """Σ a h − (a − α)² / 2ρ, with h = 1 − y f and a = α + ρ h clipped to [0, cost]. θ is `updated` to a y."""
    for i in range(len(y)):
        updated[i] = y[i] * min(max(y[i] * theta[i] + rho[i] * (1.0 - y[i] * f[i]), 0.0), costs[i])
    # In a loop that also writes, the order of a sum would depend on where the arrays lie in memory.
    total = 0.0
    for i in range(len(y)):
        change = updated[i] - theta[i]
        total += updated[i] * (y[i] - f[i]) - change * change / (2 * rho[i])
    return total


@dataclass(frozen=True)
class Hinge(_MarginLoss):
    """max(0, 1 − y f)."""

    name = "hinge"

    def value(self, y: Floats, f: Floats) -> Floats:
        return np.maximum(1.0 - y * f, 0.0)

    def prox(self, y: Floats, f: Floats, step: Floats) -> Floats:
        return f + y * np.minimum(np.maximum(1.0 - y * f, 0.0), step)

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        a = -y * slope
        return np.where((a >= 0) & (a <= 1), -a, np.inf)

    def cvxpy(self, y: Floats, f: Any) -> Any:
        return cp.pos(1 - cp.multiply(y, f))

    def subgradient(self, y: Floats, f: Floats) -> Floats:
        return np.where(y * f < 1, -y, 0.0)

    def envelope(
        self, y: Floats, f: Floats, costs: Floats, theta: Floats, rho: Floats
    ) -> tuple[float, Floats]:
        updated = np.empty(y.shape)
        value = _hinge_envelope(*(part.ravel() for part in (y, f, costs, theta, rho, updated)))
        return value, updated


@dataclass(frozen=True)
class SquaredHinge(_MarginLoss):
    """max(0, 1 − y f)²."""

    name = "squared_hinge"
    _steepest = np.inf

    def value(self, y: Floats, f: Floats) -> Floats:
        return np.square(np.maximum(1.0 - y * f, 0.0))

    def gradient(self, y: Floats, f: Floats) -> Floats:
        return -2 * y * np.maximum(1.0 - y * f, 0.0)

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return np.where(y * f < 1, 2.0, 0.0)

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        a = -y * slope
        return np.where(a >= 0, a * a / 4 - a, np.inf)

    def cvxpy(self, y: Floats, f: Any) -> Any:
        return cp.square(cp.pos(1 - cp.multiply(y, f)))


@dataclass(frozen=True)
class Logistic(_AtOnce, _MarginLoss):
    """log(1 + exp(−y f))."""

    name = "logistic"

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        return -entr(-y * slope) - entr(1 + y * slope)

    def cvxpy(self, y: Floats, f: Any) -> Any:
        return cp.logistic(-cp.multiply(y, f))

    def probabilities(self, f: Floats) -> Floats:
        return expit(f)

    def curvature(self, y: Floats, f: Floats) -> Floats:
        odds = np.exp(-np.abs(f))
        return odds / np.square(1 + odds)

    def value_and_gradient(self, y: Floats, f: Floats) -> tuple[Floats, Floats]:
        # One exponential serves both. Where it would overflow, the loss is linear.
        wrong = -y * f
        odds = np.exp(np.minimum(wrong, _LARGEST_EXPONENT))
        return np.maximum(np.log1p(odds), wrong), odds / (-1.0 - odds) * y


@dataclass(frozen=True)
class Multinomial(_AtOnce):
    """log Σₗ exp fₗ − f_y, for three classes or more. Its gradient is p − e_y, with p in the simplex."""

    name = "multinomial"

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        return np.where(np.abs(slope.sum(axis=1)) <= 1e-12, -entr(slope + (y > 0)).sum(axis=1), np.inf)

    def cvxpy(self, y: Floats, f: Any) -> Any:
        return cp.log_sum_exp(f, axis=1) - cp.sum(cp.multiply(y > 0, f), axis=1)

    def probabilities(self, f: Floats) -> Floats:
        return probabilities(f)

    def value_and_gradient(self, y: Floats, f: Floats) -> tuple[Floats, Floats]:
        is_own = y > 0
        shifted = f - f.max(axis=1, keepdims=True)
        raised = np.exp(shifted)
        totals = raised.sum(axis=1)
        return np.log(totals) - shifted[is_own], raised / totals[:, None] - is_own

    def curvature(self, y: Floats, f: Floats) -> Floats:
        chances = probabilities(f)
        return chances * (1 - chances)

    def within_domain(self, y: Floats, slope: Floats) -> Floats:
        # The floor links every class to every other, which `balanced` relies on.
        wrong = np.where(y < 0, np.maximum(slope, 1e-30), 0.0)
        wrong /= np.maximum(wrong.sum(axis=1, keepdims=True) * (1 + 1e-15), 1.0)
        return np.where(y > 0, -wrong.sum(axis=1, keepdims=True), wrong)

    def balanced(self, y: Floats, theta: Floats) -> Floats:
        """Each class's rows shrunk until as much probability flows into the class as out of it.

        The factors are the stationary distribution of that flow. Grassmann, Taksar and Heyman's
        elimination finds it with no subtraction, so the smallest flows keep their digits.
        """
        flows = -(y.T > 0).astype(np.float64) @ theta
        factors = np.ones(y.shape[1])
        for last in range(len(flows) - 1, 0, -1):
            flows[:last, last] /= flows[last, :last].sum()
            flows[:last, :last] += np.outer(flows[:last, last], flows[last, :last])
        for last in range(1, len(flows)):
            factors[last] = factors[:last] @ flows[:last, last]
        return theta * (factors / factors.max())[y.argmax(axis=1), None]


class _ErrorLoss(Loss):
    """A loss whose gradient is the error f − y, clipped at ±`delta`."""

    task = "regression"
    delta: float = np.inf

    def value(self, y: Floats, f: Floats) -> Floats:
        gradient = self.gradient(y, f)
        return gradient * (f - y - gradient / 2)

    def gradient(self, y: Floats, f: Floats) -> Floats:
        return self.within_domain(y, f - y)

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return np.where(np.abs(f - y) <= self.delta, 1.0, 0.0)

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        return np.where(np.abs(slope) <= self.delta, slope * (y + slope / 2), np.inf)

    def cvxpy(self, y: Floats, f: Any) -> Any:
        return (cp.square(f - y) if self.delta == np.inf else cp.huber(f - y, self.delta)) / 2

    def within_domain(self, y: Floats, slope: Floats) -> Floats:
        return slope if self.delta == np.inf else np.clip(slope, -self.delta, self.delta)


@dataclass(frozen=True)
class Squared(_ErrorLoss):
    """½(y − f)²."""

    name = "squared"


@dataclass(frozen=True)
class Huber(_ErrorLoss):
    r"""Huber's loss, for numeric targets with outliers.

    .. math:: \ell = \begin{cases} e^2 / 2 & |e| \le \delta \\ \delta (|e| - \delta / 2) & |e| > \delta
        \end{cases}, \qquad e = y - f

    Parameters
    ----------
    delta : float, default=1.0
        The error at which the loss turns from quadratic to linear.

    References
    ----------
    Huber, Robust estimation of a location parameter (1964).
    """

    delta: float = 1.0

    name = "huber"

    def __post_init__(self) -> None:
        check_number("delta", self.delta)


LOSSES = {one.name: one for one in (Hinge(), SquaredHinge(), Logistic(), Multinomial(), Squared(), Huber())}


def named_loss(loss: str | Loss) -> Loss:
    loss = loaded(loss)
    if isinstance(loss, Loss):
        return loss
    name = str(loss).lower().replace("-", "_")
    if name not in LOSSES:
        raise InputError(f"unknown loss {loss!r}: choose from {', '.join(LOSSES)}, or give a Loss instance")
    return LOSSES[name]


def likelihood_loss(targets: Targets) -> Loss:
    """The negative log-likelihood that suits the targets: squared, multinomial or logistic."""
    if targets.task == "regression":
        return Squared()
    if targets.task == "classification" and targets.n_scores > 1:
        return Multinomial()
    return Logistic()
