"""What a solver's author gets, which is also all that wgi's own solvers get."""

import ast
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import wgi
from helpers import generated, literal_moments
from wgi.solvers import JointProblem, Loss, SolverWarning, UnsupportedProblemError, solve
from wgi.solvers.losses import LOSSES

pytestmark = pytest.mark.filterwarnings("error")
SMOOTH = ["squared_hinge", "logistic", "multinomial", "squared", "huber"]


def private_uses(node):
    """Each `problem._x`, `run._x` or `loss._x` outside the classes themselves."""
    if isinstance(node, ast.ClassDef) and node.name in ("JointProblem", "Run", "Loss"):
        return []
    found = [use for child in ast.iter_child_nodes(node) for use in private_uses(child)]
    if isinstance(node, ast.Attribute) and re.search(
        r"(problem|run|loss)\._(?!replace)[a-z]\w*$", ast.unparse(node)
    ):
        found.append(ast.unparse(node))
    return found


def test_wgi_uses_nothing_of_a_problem_a_run_or_a_loss_that_a_user_cannot():
    assert private_uses(ast.parse("self.problem.loss._x(run._y)")) == ["self.problem.loss._x", "run._y"]
    texts = {path: path.read_text(encoding="utf-8") for path in Path(wgi.__file__).parent.rglob("*.py")}
    suspects = [path for path, text in texts.items() if re.search(r"(problem|run|loss)\._", text)]
    assert not [(path.name, use) for path in suspects for use in private_uses(ast.parse(texts[path]))]


def test_a_point_with_covariates_is_recorded_whole_with_its_multipliers(rng):
    problem = JointProblem(*generated(20), covariates=rng.standard_normal((20, 2)))

    def solver(problem, run):
        run.record(*run.init, alpha=problem.costs)
        run.record(*run.init[:3], problem.costs, v=run.init.v)
        return run.init

    assert [row.bound for row in solve(problem, solver).history] == [problem.dual_bound(problem.costs)] * 2


@pytest.mark.parametrize("name", SMOOTH)
def test_curvature_is_the_second_difference_of_the_value(name, rng):
    loss = LOSSES[name]
    y = np.where(np.arange(40)[:, None] % 3 == np.arange(3), 1.0, -1.0)
    f = 2 * rng.standard_normal(y.shape)
    expected = np.empty(y.shape)
    for score, move in enumerate(1e-4 * np.eye(3)):
        second = loss.value(y, f + move) - 2 * loss.value(y, f) + loss.value(y, f - move)
        expected[:, score] = second.reshape(40, -1).sum(axis=1) / 1e-8
    assert loss.curvature(y, f) == pytest.approx(expected, abs=1e-5)


def test_a_users_loss_gets_its_curvature_from_its_gradient(rng):
    class Coupled(Loss):
        def gradient(self, y, f):
            return softmax(f, axis=1) - (y > 0)

    f = rng.standard_normal((9, 3))
    p = softmax(f, axis=1)
    assert Coupled().curvature(np.sign(f), f) == pytest.approx(p * (1 - p), abs=1e-8)
    with pytest.raises(ValueError, match="hinge has no gradient"):
        LOSSES["hinge"].curvature(np.sign(f), f)


@pytest.mark.parametrize("unit", [1.0, 1e-12])
def test_the_critical_C_is_the_formula_for_least_squares(unit, rng):
    T = unit * rng.standard_normal((30, 4, 3))
    y = 50 + 7 * rng.standard_normal((30, 2))
    weights = rng.random(30)
    residuals = weights[:, None] * (y - np.average(y, axis=0, weights=weights))
    expected = 1 / np.linalg.norm(np.vstack(np.tensordot(residuals.T, T, 1)), 2)
    problem = JointProblem.from_matrices(T, y, C=5.0, n_heads=None, loss="squared", sample_weight=weights)
    assert problem.critical_C() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "has_covariates"), [("squared_hinge", False), ("multinomial", False), ("huber", True)]
)
def test_clarabel_leaves_zero_at_the_critical_C(name, has_covariates, rng):
    bags, y = generated(20, m=2, n_classes=3)
    covariates = 3 + 5 * (y[:, None] + rng.standard_normal((20, 2))) if has_covariates else None
    problem = JointProblem(bags, y, n_heads=None, loss=name, covariates=covariates, ridge=0.3)
    critical = problem.critical_C()
    with warnings.catch_warnings(action="ignore", category=SolverWarning):
        below = solve(problem.replace(C=0.98 * critical), "nuclear:clarabel")
    above = solve(problem.replace(C=1.02 * critical), "nuclear:clarabel")
    assert np.abs(below.w @ below.r.T).max() < 1e-5 < 1e-4 < np.abs(above.w @ above.r.T).max()


def test_the_critical_C_is_refused_or_infinite_where_there_is_none():
    bags, y = generated(20)
    with pytest.raises(UnsupportedProblemError, match=r"smooth loss.*not hinge"):
        JointProblem(bags, y).critical_C()
    with pytest.raises(UnsupportedProblemError, match="without anchor"):
        JointProblem(bags, y, loss="logistic", anchor=1).critical_C()
    assert JointProblem(bags, y, loss="logistic", covariates=100.0 * y).critical_C() == np.inf
    same = JointProblem([bags[0]] * 20, y, n_heads=None, loss="logistic")
    assert same.critical_C() == np.inf
    with pytest.warns(SolverWarning, match="optimal at every C"):
        solve(same)


@pytest.mark.parametrize(("loss", "slope"), [("logistic", 0.5), ("hinge", 1.0)])
def test_the_warning_for_zero_gives_the_least_useful_C(loss, slope):
    bags, _ = generated(20)
    signs = np.resize([-1, 1], 20)
    critical = 1 / np.linalg.norm(np.tensordot(slope * signs, literal_moments(bags), 1), 2)
    with pytest.warns(SolverWarning, match=f"raise it above {critical:.3g}"):
        solve(JointProblem(bags, signs, C=1e-6, n_heads=None, loss=loss))


def test_without_certify_there_is_only_the_point():
    problem = JointProblem(*generated(20), C=1e-6, n_heads=None, loss="logistic")
    result = solve(problem, lambda problem, run: run.init, certify=False)
    assert result.objective == problem.objective(*result.point) and result.lower_bound is None
