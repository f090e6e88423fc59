"""Pickles of the first release, made from `make_bags(16, n_features=2, bag_size=3)`, still open."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import wgi

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


@pytest.fixture(scope="module")
def stored():
    return pickle.loads(
        gzip.decompress((Path(__file__).parents[1] / "models/format-1/objects.pickle.gz").read_bytes())
    )


def test_models_give_the_same_scores_and_can_be_fitted_and_saved_again(stored, tmp_path):
    data = stored["data"]
    for name, model in stored["models"].items():
        np.testing.assert_allclose(model.decision_function(data.bags), stored["scores"][name], atol=1e-9)
        wgi.save(model, tmp_path / "model.wgi")
        for other in (wgi.load(tmp_path / "model.wgi"), clone(model).fit(data.bags, data.labels)):
            assert other.predict(data.bags).tolist() == model.predict(data.bags).tolist()


def test_data_problems_and_results_are_whole(stored):
    data = stored["data"]
    problem = stored["problem"]
    result = stored["result"]
    np.testing.assert_allclose(stored["lazy"][[3, 1]].instances, (data.subset([3, 1]).bags.instances - 1) / 2)
    assert problem.objective(*result.point) == pytest.approx(result.objective)
    assert problem.dual_bound(result.dual) == pytest.approx(result.lower_bound)
    assert wgi.solvers.solve(problem, result.solver).objective == pytest.approx(result.objective, rel=1e-4)
    assert all(type(item).__module__.startswith("wgi.") for item in stored["others"])
