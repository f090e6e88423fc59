"""The linear map, on inputs of the sizes at which it changes its method."""

import pickle

import numpy as np
import pytest

import wgi
from helpers import generated, literal_moments
from wgi.solvers import JointProblem, follow_path, rank_zero, solve
from wgi.solvers._products.instances import InstanceProducts
from wgi.solvers._products.stored import StoredMatrices, StoredMoments

pytestmark = pytest.mark.filterwarnings("error")


def factors(rng, n_bags, m, n_scores, k):
    w = rng.standard_normal((n_scores, m, k))
    r = rng.standard_normal((m + 1, k))
    return w, r, rng.standard_normal((n_bags, n_scores))


def literal_products(bags, w, r, theta):
    """The scores and the dual matrix, from each instance."""
    rows = np.column_stack([bags.instances, np.ones(bags.n_instances)])
    by_instance = np.einsum("ltk,tk->tl", bags.instances @ w, rows @ r)
    scores = np.add.reduceat(by_instance, bags.offsets[:-1]) / bags.sizes[:, None]
    shares = np.repeat(theta / bags.sizes[:, None], bags.sizes, axis=0)
    return scores, np.array([bags.instances.T * share @ rows for share in shares.T])


@pytest.mark.parametrize("form", ["moments", "matrices", "instances", "streamed"])
@pytest.mark.parametrize(("m", "n_scores", "k"), [(4, 3, 2), (70, 3, 2), (4, 1, 1)])
def test_products_equal_the_literal_moments(form, m, n_scores, k, rng):
    bags, _ = generated(20, m, bag_size=(1, 5))
    moments = literal_moments(bags)
    if form in ("moments", "matrices"):
        products = StoredMoments(moments) if form == "moments" else StoredMatrices(moments)
    else:
        products = InstanceProducts(bags) if form == "instances" else InstanceProducts(bags, most_held=0)
    w, r, theta = factors(rng, 20, m, n_scores, k)
    matrix = np.einsum("il,iac->lac", theta, moments)
    some = np.arange(2, 19)
    shuffled = np.array([9, 2, 4, 2])
    own_scores = some % n_scores
    scores, pullback = products.scores(w, r)
    in_w, in_r = products.jacobian_rows(w, r, some, own_scores)
    pairs = [
        (products.pool(r), moments @ r),
        (products.adjoint(w), np.einsum("iac,lak->ilck", moments, w)),
        (products.combine(theta), matrix),
        (scores, np.einsum("lac,iac->il", w @ r.T, moments)),
        (products.scores(w, r)[0], scores),
        (products.scores_of(some, False)(w, r)[0], scores[some]),
        (products.scores_of(shuffled, False)(w, r)[0], scores[shuffled]),
        (pullback(theta)[0], matrix @ r),
        (pullback(theta)[1], (matrix.mT @ w).sum(axis=0)),
        (in_w, moments[some] @ r),
        (in_r, moments[some].mT @ w[own_scores]),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("n_scores", [1, 4])
@pytest.mark.parametrize("how", ["held", "streamed", "rough"])
def test_bags_of_several_blocks_give_their_products_in_their_order(how, n_scores, rng):
    offsets = np.append(0, np.cumsum(rng.integers(40, 44, 900)))
    bags = wgi.Bags.from_offsets(rng.standard_normal((offsets[-1], 60)), offsets)
    products = InstanceProducts(bags, most_held=0) if how == "streamed" else InstanceProducts(bags)
    chosen = np.arange(3, 900) if how == "rough" else np.arange(900)
    scorer = products.scores_of(chosen, True) if how == "rough" else products.scores
    w, r, theta = factors(rng, len(chosen), 60, n_scores, 2)
    expected, matrix = literal_products(bags[chosen].load(), w, r, theta)
    scores, pullback = scorer(w, r)
    in_w, in_r = pullback(theta)
    pairs = [(scores, expected), (in_w, matrix @ r), (in_r, (matrix.mT @ w).sum(axis=0))]
    if how != "rough":
        pairs.append((products.combine(theta), matrix))
    for found, right in pairs:
        np.testing.assert_allclose(
            found, right, atol=np.abs(right).max() * (1e-5 if how == "rough" else 1e-12)
        )


def test_very_many_narrow_bags_are_multiplied_without_a_second_copy(rng):
    instances = rng.standard_normal((27_000, 1, 12))
    bags = wgi.Bags(instances)
    w, r, theta = factors(rng, len(bags), 12, 1, 2)
    expected, matrix = literal_products(bags, w, r, theta)
    products = StoredMoments(wgi.augmented_moments(bags))
    np.testing.assert_allclose(products.scores(w, r)[0], expected, atol=1e-10)
    np.testing.assert_allclose(products.combine(theta), matrix, atol=1e-9)


@pytest.mark.parametrize("m", [200, 1200])
def test_a_sketch_has_the_leading_singular_value_and_spans_the_heads(m, rng):
    bags = wgi.Bags(rng.standard_normal((60, 3, m)) * np.arange(1, m + 1) ** -0.5)
    w, r, theta = factors(rng, 60, m, 1, 2)
    matrix = literal_products(bags, w, r, theta)[1][0]
    vector = r[:, 0]
    for _ in range(200):
        vector = matrix @ vector @ matrix
        vector /= np.linalg.norm(vector)
    sketch = InstanceProducts(bags).sketch(np.arange(60), theta, r, coarse=False)
    assert np.linalg.norm(sketch.matrix, 2) == pytest.approx(np.linalg.norm(matrix @ vector), rel=0.02)
    np.testing.assert_allclose(sketch.basis @ (sketch.basis.T @ r), r, atol=1e-9)


def test_many_covariates_far_from_zero_give_the_same_linear_model_when_rounded(rng):
    y = np.arange(3000) % 3
    covariates = rng.standard_normal((3000, 90)) + 0.1 * y[:, None] + 50
    problem = JointProblem(np.ones((3000, 1, 1)), y, 0.1, None, loss="multinomial", covariates=covariates)
    exact, rough = (next(follow_path([problem], rank_zero, tol=tol, certify=False)) for tol in (1e-12, 1e-5))
    assert rough.objective == pytest.approx(exact.objective, rel=1e-4)


def test_a_pickled_problem_holds_no_products():
    problem = JointProblem(*generated(20, 14), n_heads=None)
    before = len(pickle.dumps(problem))
    result = solve(problem)
    assert len(pickle.dumps(problem)) < 1.05 * before
    assert pickle.loads(pickle.dumps(problem)).objective(*result.point) == result.objective
