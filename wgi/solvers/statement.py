"""What a joint problem states: its data and its settings, which cannot be changed."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np

from wgi.core.bags import Bags
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.migrations import Versioned
from wgi.solvers._common.settings import (
    TERMS,
    check_fits,
    check_together,
    checked_setting,
    entry_costs,
    read_only,
)
from wgi.solvers._common.unseen import checked_entry_weights
from wgi.solvers._products import Products
from wgi.solvers.covariates import Covariates
from wgi.solvers.losses import Hinge, Loss
from wgi.solvers.penalties import Terms

# The rank that a free problem is expected to reach, which decides how its data are held.
_FREE_RANK_GUESS = 4


class Statement(Versioned):
    """The base of `JointProblem`, which documents these attributes and makes them."""

    loss: Loss
    targets: Targets
    y: Floats
    costs: Floats
    sample_weight: Floats
    C: float
    n_heads: int | None
    ridge: float
    covariate_ridge: float
    anchor: float
    nonnegative: bool
    penalty: Any
    constraints: Terms | None
    matrix_penalty: Terms | None
    matrix_constraints: Terms | None
    _source: Any
    _unseen: Array | None
    _covariates: Covariates | None

    def _adopt(self, **settings: Any) -> None:
        """Take checked settings, while the problem is still being made."""
        for name, value in settings.items():
            if name == "sample_weight":
                vars(self)[name] = read_only(
                    checked_entry_weights(value, self.targets, self._unseen, self.loss)
                )
            else:
                vars(self)[name] = checked_setting(name, value, self._source.n_constants)
        check_together(self.loss, self.C, bool(self.anchor or self.nonnegative), self.has_bags)
        check_fits(self.n_bags, self.n_scores, self.matrix_shape, self.n_heads or 1)
        vars(self)["costs"] = entry_costs(self.C, self.sample_weight, self.n_scores)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a problem is frozen, so {name} cannot be assigned: use problem.replace")

    def __repr__(self) -> str:
        height, width = self.matrix_shape
        kind = f"{self.targets.task}, {self.loss.name}"
        data = f"bags of {height} features" if self.has_bags else f"matrices of {height}x{width}"
        stated = [f"{name}={_briefly(getattr(self, name))}" for name in ("C", "n_heads", *self.terms)]
        return f"JointProblem({self.n_bags} {data}, {kind}, {', '.join(stated)})"

    def replace(self, **settings: Any) -> Self:
        """The same problem with other settings. The two share their data, so this is cheap.

        Parameters
        ----------
        **settings
            Any parameters of `JointProblem` but `bags`, `y`, `loss` and `covariates`.

        Returns
        -------
        JointProblem
            A new problem. This one stays as it is.
        """
        changed = copy.copy(self)
        changed._adopt(**settings)
        return changed

    @property
    def has_bags(self) -> bool:
        """False for a problem that `from_matrices` made."""
        return self._source.n_constants > 0

    @property
    def bags(self) -> Bags:
        """The bags. A problem of matrices has none."""
        if not self.has_bags:
            raise AttributeError("a problem of matrices has no bags: see its matrices")
        return self._source.bags

    @property
    def matrices(self) -> Floats:
        """The matrices Ā, of shape (n_bags, n_features, n_features + 1). Those of bags are not kept."""
        return self._source.matrices

    @property
    def covariates(self) -> Floats | None:
        """The matrix Z, of shape (n_bags, n_covariates), or None."""
        return None if self._covariates is None else self._covariates.values

    @property
    def covariate_products(self) -> Covariates | None:
        """Products and solves with Z, whose factorisations `replace` shares."""
        return self._covariates

    @property
    def n_covariates(self) -> int:
        """The number of covariates, which may be 0."""
        return 0 if self.covariates is None else self.covariates.shape[1]

    @property
    def n_bags(self) -> int:
        """The number of bags, or of matrices."""
        return self._source.shape[0]

    @property
    def n_features(self) -> int:
        """The number of features, or of a matrix's rows."""
        return self._source.shape[1]

    @property
    def matrix_shape(self) -> tuple[int, int]:
        """The shape of each Ā: (n_features, n_features + 1) for bags. Its sides are the rows of w and r."""
        return self._source.shape[1:]

    @property
    def first_head(self) -> Floats:
        """The r of no weighting, [0; 1]. For matrices it is the direction in which their rows vary most."""
        return self._source.first_head.copy()

    @property
    def n_scores(self) -> int:
        """The number of scores: one for two classes, and else one for each class or column of y."""
        return self.y.shape[1]

    @property
    def signs(self) -> Floats:
        """The targets as ±1, of shape (n_bags, n_scores). Numeric targets have none."""
        if self.targets.task == "regression":
            raise AttributeError("numeric targets have no signs or margins: use problem.y and problem.scores")
        return self.y

    @property
    def classes(self) -> Array:
        """The sorted classes, or the names of y's columns."""
        return self.targets.names

    @property
    def codes(self) -> Array:
        """Each bag's position in `classes`, or its row of labels or numbers."""
        return self.targets.values

    @property
    def has_entry_weights(self) -> bool:
        """True where a bag's scores differ in weight, as when only some of its targets were seen."""
        return self.sample_weight.ndim == 2

    @property
    def score_unit(self) -> float:
        """The size of a score that matters: a margin, or the spread of numeric targets."""
        if self.targets.task != "regression":
            return 1.0
        return float(self.y.std(axis=0, where=self.costs > 0).max()) or 1.0

    @property
    def is_hinge(self) -> bool:
        """True where each step of the alternation is a `HingeQP`."""
        return type(self.loss) is Hinge

    @property
    def _n_vectors(self) -> int:
        """About how many vectors a solver multiplies by at a time."""
        if self.n_heads is not None:
            return self.n_scores * self.n_heads
        # A ridge spreads a free W over many heads.
        return self.n_scores * (self.n_features if self.ridge else _FREE_RANK_GUESS)

    @property
    def products(self) -> Products:
        """The linear map from the factors to the scores, and its adjoints. It is made on first use.

        `scores, pullback = products.scores(w, r)` gives W's part of the scores, and `pullback(g)` turns a
        gradient g in those into the gradients in w and r. `products.combine(g)` is Σᵢ g[i, l] Āᵢ.
        """
        return self._source.products(self._n_vectors)

    @property
    def n_values(self) -> int:
        """How many numbers one of the `products` reads. Asking does not make them."""
        return self._source.n_values(self._n_vectors)

    @property
    def terms(self) -> list[str]:
        """What the problem has beside its loss and the norms of w and r."""
        return [name for name in TERMS if not _is_absent(getattr(self, name))]

    @property
    def is_hard_margin(self) -> bool:
        """True where C is infinite."""
        return np.inf == self.C

    @property
    def has_cvxpy_terms(self) -> bool:
        """True with any penalty or constraints, on the factors or on W."""
        return self.penalty is not None or self.constraints is not None or self.has_matrix_terms

    @property
    def has_matrix_terms(self) -> bool:
        """True with a `matrix_penalty` or `matrix_constraints`."""
        return self.matrix_penalty is not None or self.matrix_constraints is not None

    @property
    def is_plain(self) -> bool:
        """True with no constraint, penalty or anchor."""
        return not (self.has_cvxpy_terms or self.nonnegative or self.anchor)


def _is_absent(term: Any) -> bool:
    return term is None or (isinstance(term, bool | float) and not term)


def _briefly(setting: Any) -> Any:
    return setting.shape[1] if isinstance(setting, np.ndarray) else getattr(setting, "__name__", setting)
