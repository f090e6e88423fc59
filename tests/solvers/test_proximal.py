import numpy as np
import pytest

from helpers import generated, literal_moments, literal_signs, never_rises
from wgi.solvers import L1, GroupL1, JointProblem, UnsupportedProblemError, r_step, solve, solve_path, w_step

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("penalty", "options"),
    [
        (L1(3), {"loss": "logistic"}),
        (L1(3), {"loss": "squared", "ridge": 0.5, "anchor": 0.3}),
        (GroupL1(3), {"loss": "multinomial", "n_heads": 2}),
        (GroupL1(6), {"loss": "squared_hinge", "n_heads": 2, "ridge": 0.2}),
    ],
)
def test_zeros_are_exact_and_neither_of_clarabels_steps_gains(penalty, options):
    problem = JointProblem(*generated(90, m=8, n_classes=3, separation=4), penalty=penalty, **options)
    result = solve(problem)
    assert result.solver == "proximal" and result.converged and never_rises(result)
    is_zero = result.r[:-1] == 0
    assert 0 < is_zero.sum() < is_zero.size and (is_zero.all(axis=1) == is_zero.any(axis=1)).all()
    assert 0 < result.lower_bound <= result.objective
    # On exponential cones, Clarabel can stall just short of its default 1e-8.
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-6)
    for step in (w_step(problem, result.r), r_step(problem, result.w)):
        assert step.problem.solve("CLARABEL", **tolerances) == pytest.approx(result.objective, rel=2e-5)


def test_the_answer_meets_the_lassos_optimality_conditions():
    bags, y = generated(80, m=8, separation=3)
    result = solve(JointProblem(bags, y, loss="logistic", penalty=L1(2)), "proximal", tol=1e-10)
    features = np.einsum("a,iac->ic", result.w[0, :, 0], literal_moments(bags))
    signs = literal_signs(y)[:, 0]
    r = result.r[:, 0]
    gradient = r - signs / (1 + np.exp(signs * (features @ r - result.b))) @ features
    np.testing.assert_allclose(gradient[r != 0], np.append(-2 * np.sign(r[:-1]), 0)[r != 0], atol=1e-3)
    assert np.abs(gradient[r == 0]).max() <= 2


def test_a_path_over_the_strength_goes_from_no_features_to_the_telling_one_and_on():
    problem = JointProblem(*generated(150, m=8, separation=3), loss="logistic", penalty=L1(1))
    path = solve_path(problem, strengths=[300, 10, 0.1, 0.1])
    assert [np.flatnonzero(result.r[:-1]).tolist() for result in path[:2]] == [[], [0]]
    assert np.count_nonzero(path[2].r[:-1]) > 4 and path[3].n_iter == 1 < path[2].n_iter


@pytest.mark.parametrize(
    "options", [{"loss": "hinge"}, {"n_heads": None, "anchor": 1}, {"nonnegative": True}]
)
def test_proximal_refuses_what_it_cannot_honour(options):
    with pytest.raises(UnsupportedProblemError, match="proximal needs"):
        solve(JointProblem(*generated(20), **{"loss": "logistic"} | options), "proximal")


@pytest.mark.parametrize(
    ("penalty", "expected"),
    [(L1(5), [[6, 6], [1, 3], [0, 0], [1, 1]]), (GroupL1(5), [[4, 5], [3, 4], [0, 0], [1, 1]])],
)
def test_the_least_subgradient_is_zero_where_the_penalty_can_cancel_the_gradient(penalty, expected):
    r, gradient = np.array([[[3.0, 4], [0, 0], [0, 0], [2, 2]], [[1, 1], [6, 8], [1, -2], [1, 1]]])
    np.testing.assert_allclose(penalty.least_subgradient(r, gradient), expected)


def test_a_penalty_can_be_named_by_text():
    assert JointProblem(*generated(20), penalty="group-l1:1e-2").penalty == GroupL1(0.01)
    with pytest.raises(ValueError, match="such as l1"):
        JointProblem(*generated(20), penalty="lasso")
    with pytest.raises(ValueError, match="L1 or GroupL1"):
        solve_path(JointProblem(*generated(20)), strengths=[1])
