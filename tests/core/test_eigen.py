import numpy as np
import pytest

from wgi.core.eigen import leading_eigenpairs
from wgi.solvers._common.factors import descent_directions


@pytest.mark.parametrize("count", [1, 2, 48])
def test_tied_eigenvalues_all_get_their_vectors(count):
    for size in range(2, 80):
        centring = np.eye(size) - 1 / size
        values, vectors = leading_eigenpairs(centring, count)
        np.testing.assert_allclose(values, np.append(np.ones(size - 1), 0)[:count], atol=1e-12)
        np.testing.assert_allclose(centring @ vectors, vectors * values, atol=1e-12)
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-12)


def test_a_dual_matrix_with_tied_values_gives_no_zero_head():
    for size in range(3, 80):
        values, heads = descent_directions(2 * (np.eye(size) - 1 / size), 2)
        np.testing.assert_allclose(values, 2)
        np.testing.assert_allclose(np.linalg.norm(heads, axis=0), 1)
