"""The `matrix` method, against scikit-learn, Clarabel and its invariances."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import wgi
from wgi.estimators.matrix import StandardizeMatrices

pytestmark = pytest.mark.filterwarnings("error")


def sample(n, task="two", shape=(4, 5), seed=0):
    """Normal matrices, whose targets come from three scores that share one column pattern."""
    patterns = np.random.default_rng(0)
    W = patterns.standard_normal((3, shape[0], 1)) * patterns.standard_normal(shape[1])
    rng = np.random.default_rng(seed + 1)
    T = rng.standard_normal((n, *shape))
    scores = np.einsum("iab,lab->il", T, W) / np.linalg.norm(W, axis=(1, 2))
    scores += 0.1 * rng.standard_normal(scores.shape)
    targets = {
        "two": scores[:, 0] > 0,
        "three": np.array([*"abc"])[scores.argmax(axis=1)],
        "multilabel": (scores[:, :2] > 0).astype(int),
        "regression": 1e3 * scores[:, :2] + 5e4,
    }
    return T, targets[task]


@pytest.mark.parametrize("norm", ["trace", "frobenius"])
@pytest.mark.parametrize("task", ["two", "three", "multilabel", "regression"])
def test_it_learns_proves_saves_and_explains_each_task(task, norm, tmp_path):
    named = {"task": task} if task in ("multilabel", "regression") else {}
    fitted = clone(wgi.make_method("matrix", norm=norm, **named)).fit(*sample(120, task))
    wgi.save(fitted, tmp_path / "model")
    model = wgi.load(tmp_path / "model")
    new, truth = sample(200, task, seed=1)
    np.testing.assert_array_equal(model.predict(new), fitted.predict(new))
    assert model.score(new, truth) > 0.75
    assert model[-1].result_.converged and model[-1].result_.gap <= 1e-3
    why = wgi.explain(model, new)
    np.testing.assert_allclose(why.shares.reshape(200, 4, -1).sum(axis=1) + why.bias, why.scores)
    moved = new.copy()
    moved[:, 2] += 1
    changes = (wgi.explain(model, moved).shares - why.shares).reshape(200, 4, -1)
    assert changes.any(axis=(0, 2)).tolist() == [False, False, True, False]


def test_a_low_rank_is_learned_from_fewer_matrices_than_by_the_control():
    train = sample(150, shape=(12, 12))
    test = sample(1000, shape=(12, 12), seed=1)
    ours = wgi.make_method("matrix").fit(*train).score(*test)
    assert ours > wgi.make_method("matrix[norm=frobenius]").fit(*train).score(*test) + 0.07


def test_a_ridge_is_kept_only_where_it_validates_better():
    T, y = sample(150, shape=(8, 8))
    assert wgi.make_method("matrix").fit(T, y)[-1].ridge_ == 0
    # The trace has the W of full rank.
    y = np.trace(T, axis1=1, axis2=2) > 0
    last = wgi.make_method("matrix").fit(T, y)[-1]
    least = min(last.path_, key=lambda step: step["held_out_loss"])
    assert last.ridge_ == least["ridge"] > 0
    assert {step["ridge"] for step in wgi.make_method("matrix", ridge=0).fit(T, y)[-1].path_} == {0}
    with pytest.raises(ValueError, match="a ridge already"):
        wgi.make_method("matrix", ridge=1, norm="frobenius").fit(T, y)


@pytest.mark.parametrize("ridge", [None, 2.0])
def test_both_norms_solve_their_stated_problems(ridge, rng):
    T, y = sample(60)
    weights = rng.uniform(1, 5, 60)
    model = wgi.make_method("matrix", C=0.1, ridge=ridge, tol=1e-7).fit(T, y, weights)
    X = model[0].transform(T).instances.reshape(60, -1)
    W = cp.Variable((4, 5))
    losses = cp.logistic(cp.multiply(1 - 2.0 * y, X @ cp.vec(W, order="C") + cp.Variable()))
    penalty = cp.normNuc(W) + (ridge or 0) * cp.sum_squares(W) / 2
    cp.Problem(cp.Minimize(penalty + 0.1 * weights @ losses)).solve(solver="CLARABEL")
    np.testing.assert_allclose(model[-1].coef_[0], W.value, atol=2e-3)

    control = wgi.make_method("matrix", C=0.1, tol=1e-7, norm="frobenius").fit(T, y, weights)
    flat = LogisticRegression(tol=1e-10).fit(X, y, 0.1 * weights)
    np.testing.assert_allclose(control.decision_function(T), flat.decision_function(X), atol=1e-4)


def test_offsets_units_and_weightless_bags_change_no_score(rng):
    T, y = sample(80)
    expected = wgi.make_method("matrix").fit(T[1:], y[1:]).decision_function(T[1:])
    units = 1e-13 * np.outer(10 ** rng.uniform(-3, 3, 4), 10 ** rng.uniform(-6, 6, 5))
    moved = units * (T + 1e5 * rng.standard_normal((4, 5)))
    moved[0] = 1e9 * T[0]
    model = wgi.make_method("matrix").fit(moved, y, sample_weight=np.arange(80) > 0)
    np.testing.assert_allclose(model.decision_function(moved[1:]), expected, atol=1e-3)


@pytest.mark.parametrize("robust", [False, True])
def test_the_scaling_keeps_symmetry_and_rank(robust, rng):
    signals = rng.standard_normal((50, 4, 9)) * np.array([1e-6, 1, 30, 0])[:, None]
    T = signals @ signals.mT + np.eye(4)
    scaler = StandardizeMatrices(robust=robust).fit(wgi.Bags(T, padding="none"))
    scaled = scaler.transform(wgi.Bags(T, padding="none")).instances.reshape(T.shape)
    np.testing.assert_array_equal(scaled, scaled.mT)
    np.testing.assert_allclose(scaled.var(axis=0)[:3, :3].mean(axis=0), 1)
    roots = np.sqrt(scaler.scale_.diagonal())
    np.testing.assert_allclose(scaler.scale_, np.outer(roots, roots))


def test_robust_scaling_survives_an_artefact():
    T, y = sample(120, "regression")
    T[3, 1] = 1e6
    model = wgi.make_method("matrix", task="regression", robust=True).fit(T, y)
    assert model.score(*sample(200, "regression", seed=1)) > 0.8


def test_unequal_shapes_are_refused_at_fit_and_at_predict():
    T, y = sample(30)
    ragged = [*T[:7], T[7, :3], *T[8:]]
    with pytest.raises(ValueError, match="bag 0 has 4 rows and bag 7 has 3"):
        wgi.make_method("matrix").fit(ragged, y)
    model = wgi.make_method("matrix").fit(T, y)
    for part in (model, model[-1]):
        with pytest.raises(ValueError, match="bag 7 has 3 rows, but the model was trained on matrices of 4"):
            part.predict(ragged)
    with pytest.raises(ValueError, match="4 features, but the model expects 5"):
        model.predict(T.mT)


def test_shards_and_named_columns_give_the_same_scores(tmp_path):
    T, y = sample(40)
    expected = wgi.make_method("matrix").fit(T, y).decision_function(T)
    wgi.write(wgi.Dataset(wgi.Bags(T), y), tmp_path / "shards")
    stored = wgi.read(tmp_path / "shards").bags
    np.testing.assert_allclose(wgi.make_method("matrix").fit(stored, y).decision_function(stored), expected)
    frames = [pd.DataFrame(matrix, columns=[*"abcde"]) for matrix in T]
    model = wgi.make_method("matrix").fit(frames, y)
    np.testing.assert_allclose(model.decision_function([one[[*"edcba"]] for one in frames]), expected)


@pytest.mark.parametrize("norm", ["trace", "frobenius"])
def test_matrices_that_are_all_alike_or_too_few_to_validate_give_a_model(norm):
    T, _ = sample(2)
    model = wgi.make_method("matrix", norm=norm)
    assert model.fit(T, [0, 1]).predict(T).tolist() == [0, 1]
    model.fit(T[[0] * 9], [0, 1, 1] * 3)
    assert not model[-1].coef_.any() and model.predict(T).tolist() == [1, 1]
