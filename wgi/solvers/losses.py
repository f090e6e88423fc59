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


class Loss:
    """A convex loss ℓ(y, f) that is bounded below. Subclass it for your own.

    Only `value` is required, and each solver says which other methods it needs. With only `value` and
    `gradient`, a problem is solved at a fixed rank, and has no lower bound. Every bound rests on
    `conjugate`, so `JointProblem` checks the Fenchel–Young inequality at some trial scores, and refuses a
    loss whose methods disagree.

    Attributes
    ----------
    task : {"classification", "regression"}, default="classification"
        Whether the targets y are ±1 or numbers.

    Notes
    -----
    A model with your own loss is saved with `pickle`, unless the loss is named as `file.py:name`. A model
    file then keeps only that name, and predicts without your file, but has no `predict_proba`.
    """

    task: ClassVar[str] = "classification"
    # Whether multipliers are given as α, with θ = α y, instead of as θ itself.
    _is_of_margin: ClassVar[bool] = False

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
        step : ndarray of shape (n_bags, 1)
            Each bag's step.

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

    def _value_and_gradient(self, y: Floats, f: Floats) -> tuple[Floats, Floats]:
        return self.value(y, f), self.gradient(y, f)

    def _subgradient(self, y: Floats, f: Floats) -> Floats:
        """The gradient; or from the proximal map, an exact subgradient at scores within rounding of f."""
        if self.has("gradient"):
            return self.gradient(y, f)
        if not self.has("prox"):
            raise InputError(f"the loss {self.name} has neither a gradient nor a prox to take one from")
        step = 1e-8 * (1 + np.abs(f).max(axis=1, keepdims=True))
        return (f - self.prox(y, f, step)) / step

    def _moreau_envelope(
        self, y: Floats, f: Floats, costs: Floats, theta: Floats, rho: Floats
    ) -> tuple[float, Floats]:
        """The augmented Lagrangian min over g of Σ costs · ℓ(g) + θ (g − f) + ½ρ (g − f)², and the next θ.

        That is the Moreau envelope at f − θ/ρ, less a constant; the next θ is its negative gradient in f.
        All five are (n, scores), and a bag has one cost and one ρ.
        """
        nearer = self.prox(y, f - theta / rho, costs[:, :1] / rho[:, :1])
        change = rho * (nearer - f)
        loss = costs[:, 0] @ self.value(y, nearer).reshape(len(y), -1).sum(axis=1)
        return float(loss + np.vdot(theta + change / 2, nearer - f)), theta + change

    def _best_multiple(self, y: Floats, f: Floats, costs: Floats, regularizer: float) -> float:
        """A t near 1 that may lower t · regularizer + Σ costs · ℓ(y, t f), where that has a closed form."""
        return 1.0

    def _curvature(self, y: Floats, f: Floats, reach: float) -> Floats:
        """The size of ∂²ℓ/∂f² for each score, averaged over f ± `reach`."""
        return np.abs(self.gradient(y, f + reach) - self.gradient(y, f - reach)) / (2 * reach)

    def _within_domain(self, y: Floats, slope: Floats) -> Floats:
        """`slope`, shrunk where its conjugate is infinite. That of zero never is, as ℓ is bounded below."""
        for shrinking in (*np.logspace(-12, -1, 12), 0.3, 0.5, 0.5, 1.0) * self.has("conjugate"):
            with np.errstate(all="ignore"):
                is_inside = np.isfinite(self.conjugate(y, slope)).reshape(len(y), -1)
            if is_inside.all():
                break
            slope = np.where(is_inside, slope, slope * (1 - shrinking))
        return slope

    def _balanced(self, y: Floats, theta: Floats) -> Floats:
        """Multipliers shrunk toward zero, so within the domain, until each column sums to zero."""
        return theta * balancing_factors(theta, np.arange(theta.shape[1]))


def balancing_factors(signed: Floats, scores: Any) -> Floats:
    """Factors of at most 1 that shrink each score's heavier sign until its `signed` entries sum to zero."""
    sides = 2 * scores + (signed > 0)
    totals = np.bincount(sides.ravel(), np.abs(signed).ravel(), 2 * np.max(scores) + 2).reshape(-1, 2)
    lighter = totals.min(axis=1, keepdims=True)
    return np.divide(lighter, totals, out=np.ones_like(totals), where=totals > lighter).ravel()[sides]


class _AtOnce(Loss):
    """A loss whose `_value_and_gradient` finds both for the cost of one."""

    def value(self, y: Floats, f: Floats) -> Floats:
        return self._value_and_gradient(y, f)[0]

    def gradient(self, y: Floats, f: Floats) -> Floats:
        return self._value_and_gradient(y, f)[1]


class _MarginLoss(Loss):
    """A loss of y f alone. Its gradient is −a y, with a from 0 to `_steepest`."""

    _is_of_margin = True
    _steepest: ClassVar[float] = 1.0

    def _within_domain(self, y: Floats, slope: Floats) -> Floats:
        return -y * np.clip(-y * slope, 0.0, self._steepest)


@kernel
def _hinge_envelope(
    y: Floats, f: Floats, costs: Floats, theta: Floats, rho: Floats, updated: Floats
) -> float:
    """Σ a h − (a − α)² / 2ρ, with h = 1 − y f and a = α + ρ h clipped to [0, cost]. θ is `updated` to a y."""
    total = 0.0
    for i in range(len(y)):
        violation = 1.0 - y[i] * f[i]
        alpha = y[i] * theta[i]
        active = alpha + rho[i] * violation
        active = 0.0 if active < 0 else costs[i] if active > costs[i] else active
        total += active * violation - (active - alpha) * (active - alpha) / (2 * rho[i])
        updated[i] = y[i] * active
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

    def _subgradient(self, y: Floats, f: Floats) -> Floats:
        return -y * (y * f < 1)

    def _moreau_envelope(
        self, y: Floats, f: Floats, costs: Floats, theta: Floats, rho: Floats
    ) -> tuple[float, Floats]:
        updated = np.empty(y.shape)
        return _hinge_envelope(*(part.ravel() for part in (y, f, costs, theta, rho, updated))), updated

    def _best_multiple(self, y: Floats, f: Floats, costs: Floats, regularizer: float) -> float:
        # When C is large, this removes the loss of margins that are only just violated.
        margins = (y * f).ravel()
        near = np.flatnonzero((margins > 0.5) & (margins < 2))
        if not len(near):
            return 1.0
        near = near[np.argsort(-margins[near])]
        rates = costs.ravel() * margins
        derivatives = regularizer - rates[margins < 2].sum() + np.cumsum(rates[near])
        return (1 + 1e-12) / float(margins[near[min(int(np.searchsorted(derivatives, 0.0)), len(near) - 1)]])


@dataclass(frozen=True)
class SquaredHinge(_MarginLoss):
    """max(0, 1 − y f)²."""

    name = "squared_hinge"
    _steepest = np.inf

    def value(self, y: Floats, f: Floats) -> Floats:
        return np.square(np.maximum(1.0 - y * f, 0.0))

    def gradient(self, y: Floats, f: Floats) -> Floats:
        return -2 * y * np.maximum(1.0 - y * f, 0.0)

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

    def _value_and_gradient(self, y: Floats, f: Floats) -> tuple[Floats, Floats]:
        # One exponential serves both. Past 700 it would overflow, and the loss is linear.
        wrong = -y * f
        odds = np.exp(np.minimum(wrong, 700.0))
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

    def _value_and_gradient(self, y: Floats, f: Floats) -> tuple[Floats, Floats]:
        is_own = y > 0
        shifted = f - f.max(axis=1, keepdims=True)
        raised = np.exp(shifted)
        totals = raised.sum(axis=1)
        return np.log(totals) - shifted[is_own], raised / totals[:, None] - is_own

    def _curvature(self, y: Floats, f: Floats, reach: float) -> Floats:
        chances = probabilities(f)
        return chances * (1 - chances)

    def _within_domain(self, y: Floats, slope: Floats) -> Floats:
        # The floor links every class to every other, which `_balanced` relies on.
        wrong = np.maximum(slope, 1e-30) * (y < 0)
        wrong /= np.maximum(wrong.sum(axis=1, keepdims=True) * (1 + 1e-15), 1.0)
        return wrong - (y > 0) * wrong.sum(axis=1, keepdims=True)

    def _balanced(self, y: Floats, theta: Floats) -> Floats:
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
        return self._within_domain(y, f - y)

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        return np.where(np.abs(slope) <= self.delta, slope * (y + slope / 2), np.inf)

    def cvxpy(self, y: Floats, f: Any) -> Any:
        return (cp.square(f - y) if self.delta == np.inf else cp.huber(f - y, self.delta)) / 2

    def _within_domain(self, y: Floats, slope: Floats) -> Floats:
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
    if isinstance(loss := loaded(loss), Loss):
        return loss
    if (name := str(loss).lower().replace("-", "_")) not in LOSSES:
        raise InputError(f"unknown loss {loss!r}: choose from {', '.join(LOSSES)}, or give a Loss instance")
    return LOSSES[name]


def likelihood_loss(targets: Targets) -> Loss:
    """The negative log-likelihood that suits the targets: squared, multinomial or logistic."""
    is_exclusive = targets.task == "classification" and targets.n_scores > 1
    return Squared() if targets.task == "regression" else Multinomial() if is_exclusive else Logistic()


def suited_to(loss: Loss, y: Any, n_bags: int) -> tuple[Loss, Targets]:
    """The targets as `loss` takes them, and the loss as it applies to them."""
    is_numeric = loss.task == "regression"
    is_raw = not isinstance(y, Targets)
    names = (targets := Targets.of(y, n_bags, "regression" if is_numeric and is_raw else None)).names
    if is_raw and names.dtype.kind == "f" and (names % 1).any() and max(10, n_bags / 2) < len(names):
        raise InputError(
            f"y holds {len(names)} different numbers, but the {loss.name} loss is for classes: "
            "use the squared or huber loss"
        )
    is_exclusive = isinstance(loss, Multinomial)
    if is_numeric != (targets.task == "regression") or (is_exclusive and targets.task == "multilabel"):
        suited = {"regression": "squared or huber", "multilabel": "hinge, squared_hinge or logistic"}
        raise InputError(
            f"the {loss.name} loss does not suit the {targets.task} task: "
            f"use {suited.get(targets.task, 'hinge, squared_hinge, logistic or multinomial')}"
        )
    return Logistic() if is_exclusive and targets.n_scores == 1 else loss, targets


def check_consistent(loss: Loss, y: Floats) -> None:
    """Refuse a loss whose methods disagree, since every bound rests on its conjugate.

    At a subgradient `slope` of ℓ at f, Fenchel and Young's inequality ℓ(f) + ℓ*(slope) ≥ slope · f is an
    equality.
    """
    if not loss.has("value") or loss.task not in ("classification", "regression"):
        raise InputError(
            f'the loss {loss.name} needs a value method, and a task of "classification" or "regression"'
        )
    y = y[np.arange(64) * len(y) // 64]
    rng = np.random.default_rng(0)
    f = y + rng.standard_normal(y.shape) * np.geomspace(0.1, 10, 64)[:, None]
    if loss.has("gradient") and not loss.has("conjugate"):
        move = 1e-6 * rng.standard_normal(y.shape) * (1 + np.abs(f))
        change = np.reshape(loss.value(y, f + move) - loss.value(y, f - move), (len(y), -1)).sum(axis=1)
        # A few trial scores may straddle a kink.
        if np.isclose(change, 2 * np.vecdot(loss.gradient(y, f), move), 1e-2, 1e-10).mean() < 0.9:
            raise InputError(f"the gradient of the loss {loss.name} is not the derivative of its value in f")
    if not loss.has("conjugate") or not (loss.has("gradient") or loss.has("prox")):
        return
    if loss.has("gradient"):
        source = "gradient"
        slope = loss.gradient(y, f)
    else:
        nearer = loss.prox(y, f, np.ones((len(y), 1)))
        source = "prox"
        slope = f - nearer
        f = nearer

    def excess(f: Floats, slope: Floats) -> Floats:
        with np.errstate(all="ignore"):
            parts = (loss.value(y, f), loss.conjugate(y, slope), -slope * f)
            terms = np.array([np.reshape(part, (len(y), -1)).sum(axis=1) for part in parts])
            return terms.sum(axis=0) / (1 + np.abs(terms).sum(axis=0))

    # Far scores and steep slopes show a conjugate that is finite where it should not be.
    others = [excess(far * f, steep * slope) for far in (1, 1e3, -1e3) for steep in (-1, 0.5, 1.1, 10)]
    if not np.all(np.abs(excess(f, slope * (1 - 1e-9))) <= 1e-6) or np.any(np.array(others) < -1e-6):
        raise InputError(
            f"the value, {source} and conjugate of the loss {loss.name} disagree: value(f) + "
            "conjugate(slope) must be at least slope · f, and equal to it at the loss's own slope"
        )
