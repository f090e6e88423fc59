"""What a solution of the joint problem gives as a model: scores, weights and shares."""

from functools import partial

import numpy as np

from wgi.core._engine.lazy import MappedBags
from wgi.core.bags import Bags, BagsLike
from wgi.core.errors import InputError
from wgi.core.integration import integrate
from wgi.core.types import Floats
from wgi.core.weights import canonical_heads, linear_weights, unweighted_head
from wgi.estimators.base import Model, rows_by_block
from wgi.estimators.training import Training
from wgi.solvers import JointProblem, Result, Status


class JointModel(Model):
    """Its `_train` ends by keeping a `Result`."""

    def _keep(self, data: Training, problem: JointProblem, result: Result) -> None:
        if not all(np.isfinite(part).all() for part in result.point):
            raise InputError(f"the solver {result.solver} {Status.FAILED}: its point holds NaN or infinity")

        means = problem.pool(unweighted_head(problem.n_features))[:, :, 0]
        heads = canonical_heads(result.r, np.average(means, 0, data.weights))
        self.q_ = heads[:-1]
        self.c_ = heads[-1]
        w = result.w * np.einsum("ij,ij->j", result.r, heads)
        self.w_, self.intercept_ = data.units.restored(w, -result.b)
        self.result_ = result
        self.n_iter_ = result.n_iter

    def instance_weights(self, X: BagsLike) -> Floats:
        """Compute each head's weights, (Aᵀq + c)/η.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances_in_all, n_heads)
            They may be negative.
        """
        return linear_weights(leading_features(self._new_input(X), len(self.q_)), self.q_, self.c_)

    def instance_contributions(self, X: BagsLike) -> Floats:
        """Compute each instance's exact share of each of its bag's scores.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances_in_all, n_scores)
            A bag's shares and `intercept_` add up to its scores.
        """
        bags = leading_features(self._new_input(X), len(self.q_))
        return rows_by_block(
            partial(_shares, self.w_, self.q_, self.c_), bags, len(self.w_), row_an_instance=True
        )

    def _scores(self, bags: Bags) -> Floats:
        return (
            rows_by_block(partial(_totals, self.w_, self.q_, self.c_), bags, len(self.w_)) + self.intercept_
        )


def leading_features(bags: Bags, count: int) -> Bags:
    """The bags with their first `count` features alone, cut out on demand."""
    return bags if count >= bags.n_features else MappedBags(bags, partial(_first_columns, count), count)


def _first_columns(count: int, block: Bags) -> Floats:
    return np.ascontiguousarray(block.instances[:, :count])


def _shares(w: Floats, q: Floats, c: Floats, block: Bags) -> Floats:
    return np.einsum("ltk,tk->tl", block.instances @ w, linear_weights(block, q, c))


def _totals(w: Floats, q: Floats, c: Floats, block: Bags) -> Floats:
    if w.shape[2] > len(w):
        # With more heads than scores, adding up the shares is less work than pooling each head.
        return np.add.reduceat(_shares(w, q, c, block), block.offsets[:-1])
    return integrate(block, "mean", linear_weights(block, q, c)) @ w.transpose(2, 1, 0).reshape(-1, len(w))
