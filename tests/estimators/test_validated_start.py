"""How the `joint` method chooses its start."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.metrics import roc_auc_score

import wgi
from wgi.estimators import joint_svm

pytestmark = pytest.mark.filterwarnings("error")


def rare(n_bags=16, n_features=6, bag_size=50, **options):
    data = wgi.datasets.make_bags(
        n_bags, n_features=n_features, bag_size=bag_size, informative_share=0.01, salience=10, **options
    )
    return data.bags, data.labels


def test_wide_bags_with_rare_instances_escape_the_unweighted_start():
    bags, y = rare(200, 100, 100, separation=5, random_state=7)
    chosen = wgi.make_method("joint").fit(bags[:100], y[:100])
    plain = wgi.make_method("joint", solver="alternating").fit(bags[:100], y[:100])
    found, before = (roc_auc_score(y[100:], model.decision_function(bags[100:])) for model in (chosen, plain))
    assert (chosen[-1].start_, plain[-1].start_) == ("lda", None)
    assert found > before + 0.1


@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ({"n_bags": 25}, {}),
        ({"bag_size": 49}, {}),
        ({}, {"solver": wgi.solvers.Alternating(init="random")}),
        ({}, {"time_limit": 60.0}),
        ({}, {"n_heads": None, "tol": 1e-2}),
    ],
)
def test_elsewhere_the_solver_keeps_its_own_start(shape, params):
    bags, y = rare(**shape)
    found = wgi.make_method("joint", **params).fit(bags, y)
    own = {"init": None} if "n_heads" in params else {"init": None, "solver": "alternating"}
    expected = wgi.make_method("joint", **own | params).fit(bags, y)
    assert found[-1].start_ is None
    np.testing.assert_array_equal(found.decision_function(bags), expected.decision_function(bags))


@pytest.mark.parametrize("is_routed", [False, True])
def test_groups_are_held_out_whole(is_routed, monkeypatch):
    bags, y = rare()
    groups = np.arange(16) // 2
    held_out = []

    def watched(problem, *options):
        held_out.append(problem.sample_weight == 0)
        return wgi.solvers.solve(problem, *options)

    monkeypatch.setattr(joint_svm, "solve", watched)
    with config_context(enable_metadata_routing=is_routed):
        wgi.make_method("joint").fit(bags, y, groups=groups)
    held_out = np.array(held_out)
    np.testing.assert_array_equal(held_out[:, ::2], held_out[:, 1::2])
    assert (held_out.sum(axis=0) == 2).all() and not held_out[-1].any()
    with pytest.raises(ValueError, match="16 bags but 15 groups"):
        wgi.make_method("joint").fit(bags, y, groups=groups[1:])


@pytest.mark.parametrize(("n_classes", "loss"), [(2, "hinge"), (3, "multinomial")])
def test_a_weight_of_zero_leaves_a_bag_out(n_classes, loss, tmp_path):
    bags, y = rare(27, n_classes=n_classes)
    groups = np.arange(27) // 2
    found = wgi.make_method("joint", loss=loss).fit(bags, y, np.arange(27) >= 9, groups=groups)
    expected = wgi.make_method("joint", loss=loss).fit(bags[9:], y[9:], groups=groups[9:])
    wgi.save(found, tmp_path / "model")
    assert wgi.load(tmp_path / "model")[-1].start_ == expected[-1].start_ is not None
    np.testing.assert_allclose(found.decision_function(bags), expected.decision_function(bags), atol=1e-4)


def test_bags_that_defeat_the_heuristic_keep_the_usual_start():
    bags, y = rare()
    with pytest.warns(wgi.solvers.SolverWarning, match="w = 0"):
        assert wgi.make_method("joint").fit([bags[0]] * 16, y)[-1].start_ is None
