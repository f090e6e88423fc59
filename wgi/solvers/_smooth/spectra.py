"""The dual matrix's spectrum, which bounds the optimum and shows new heads. On wide bags it is estimated."""

import numpy as np

from wgi.core.types import Floats, Ints
from wgi.solvers.duality import Spectrum
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import relative_gap
from wgi.solvers.run import Proof, Run

# An estimate guides a solver only where rough scores are within this share of the margin.
_MOST_ROUGH_ERROR = 1e-4
# An estimated gap is too small, so it is put to the proof only once it is within this share of `tol`.
_PROVING_SHARE = 0.8


def is_wide(problem: JointProblem) -> bool:
    """Whether the dual matrix is costly, and an estimate of it will do."""
    products = problem.products
    # A ridge's bound needs every singular value above 1, and there are many.
    if problem.ridge or not products.is_wide(problem.n_scores):
        return False
    return products.rough_error < _MOST_ROUGH_ERROR * problem.score_unit


def bags_of_some_cost(problem: JointProblem) -> Ints:
    return np.flatnonzero(problem.costs.any(axis=1))


def spectrum_near(problem: JointProblem, alpha: Floats, r: Floats, coarse: bool = False) -> Spectrum:
    """`problem.spectrum(alpha)`, or for a wide problem an estimate, as in `Products.sketch`."""
    if not is_wide(problem):
        return problem.spectrum(alpha)
    alpha = problem.balanced(alpha)
    bags = bags_of_some_cost(problem)
    sketch = problem.products.sketch(bags, (alpha * problem.dual_signs)[bags], r, coarse)
    return Spectrum.of(alpha, sketch.matrix, sketch.basis)


def bound_near(run: Run, objective: float, alpha: Floats, r: Floats, coarse: bool = False) -> Proof:
    """`run.prove(alpha)`, or for a wide problem only an estimate, unless that nearly meets `objective`."""
    problem = run.problem
    if is_wide(problem):
        spectrum = spectrum_near(problem, alpha, r, coarse)
        estimate = problem.certificate(spectrum).bound if problem.has_bound else -np.inf
        if relative_gap(objective, estimate) > _PROVING_SHARE * run.tol:
            return Proof(spectrum, estimate)
    return run.prove(alpha)
