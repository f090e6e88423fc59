"""What each release stored still opens, and gives what that release recorded. See stored/README.md."""

import io
import json
import pickle
import shutil
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import wgi
from wgi.solvers import solve

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")

STORED = Path(__file__).parent / "stored"
RELEASES = ["29a3f79", "8bb9581", "526cc61"]
EXPECTED = {release: json.loads((STORED / release / "expected.json").read_text()) for release in RELEASES}


def each(kind):
    cases = [(release, name) for release in RELEASES for name in EXPECTED[release][kind]]
    return pytest.mark.parametrize(("release", "name"), cases)


@cache
def objects(release):
    with tarfile.open(STORED / release / "objects.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


class InThisCheckout(pickle.Unpickler):
    """A pickle of shards holds their absolute paths, which lead into the checkout that wrote it."""

    def find_class(self, module, name):
        if name == "PosixPath":
            return lambda *parts: STORED.joinpath(*parts[parts.index("stored") + 1 :])
        return super().find_class(module, name)


def unpickled(release, name):
    return InThisCheckout(io.BytesIO(objects(release)[f"{name}.pickle"])).load()


def assert_outputs(model, release, name):
    recorded = EXPECTED[release]["models"][name]
    X = np.array(EXPECTED[release]["new_bags"])
    if recorded["of_vectors"]:
        X = X.mean(axis=1)
    for method, values in recorded["outputs"].items():
        if method == "shares":
            found = np.concatenate([np.ravel(shares) for shares in wgi.explain(model, X).shares])
        else:
            found = getattr(model, method)(X)
        found = np.asarray(getattr(found, "instances", found))
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, values, atol=1e-6, err_msg=method)
        else:
            assert found.tolist() == values
    params = model.get_params()
    assert {key: params[key] for key in recorded["params"]} == recorded["params"]


@each("models")
def test_models_give_their_recorded_outputs_and_can_be_stored_again(release, name, tmp_path):
    models = [unpickled(release, name)]
    path = tmp_path / "model.wgi"
    if f"{name}.wgi" in objects(release):
        path.write_bytes(objects(release)[f"{name}.wgi"])
        models.append(wgi.load(path))
        for model in list(models):
            wgi.save(model, path)
            models.append(wgi.load(path))
    for model in models:
        assert_outputs(pickle.loads(pickle.dumps(model)), release, name)
        assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", ["mean-var", "lagrangian", "alternating"])
def test_pickled_models_can_be_fitted_again(release, name):
    model = unpickled(release, name)
    bags = [np.array(bag) for bag in EXPECTED[release]["bags"]]
    before = model.decision_function(bags)
    model.fit(bags, EXPECTED[release]["targets"]["two"])
    assert np.corrcoef(before, model.decision_function(bags))[0, 1] > 0.99


@each("results")
def test_problems_and_results_are_whole(release, name):
    recorded = EXPECTED[release]["results"][name]
    problem = unpickled(release, f"problem-{name}")
    result = unpickled(release, f"result-{name}")
    assert result.objective == recorded["objective"]
    assert result.status.value == recorded["status"]
    assert len(result.history) == recorded["n_records"]
    assert result.metrics == {}
    assert f"{result.objective:.4g}"[:3] in repr(result)
    if "scores" in recorded:
        np.testing.assert_allclose(
            result.decision_function(EXPECTED[release]["new_bags"]), recorded["scores"]
        )
    assert problem.objective(*result.point) == pytest.approx(recorded["objective"])
    if result.dual is not None:
        assert problem.dual_bound(result.dual) == pytest.approx(recorded["lower_bound"])
    again = solve(problem.replace(C=1.0), result.solver)
    assert again.objective == pytest.approx(recorded["objective"], rel=1e-2)


@pytest.mark.parametrize("release", RELEASES)
def test_other_results_are_whole(release):
    recorded = EXPECTED[release]
    assert unpickled(release, "lda-result").r.tolist() == recorded["lda"]
    assert unpickled(release, "comparison").summary["accuracy"].tolist() == pytest.approx(
        recorded["comparison"]
    )
    shares = np.concatenate([np.ravel(shares) for shares in unpickled(release, "explanation").shares])
    np.testing.assert_allclose(shares, recorded["models"]["joint"]["outputs"]["shares"])


def assert_holds(data, recorded):
    recorded = dict(recorded)
    assert data.bags.instances.tolist() == recorded.pop("instances")
    assert data.bags.sizes.tolist() == recorded.pop("sizes")
    assert {name: values.tolist() for name, values in (data.carried or {}).items()} == recorded.pop(
        "carried", {}
    )
    for name, values in recorded.items():
        assert np.asarray(getattr(data, name)).tolist() == values, name
    assert data.subset(np.array([1])).bags.feature_names == data.feature_names


@each("data")
def test_pickled_data_sets_are_whole(release, name):
    assert_holds(unpickled(release, f"data-{name}"), EXPECTED[release]["data"][name])


@pytest.mark.parametrize("release", RELEASES)
def test_pickled_bags_that_are_transformed_on_use_are_whole(release):
    for name, (stored, instances) in pickle.loads((STORED / release / "lazy.pickle").read_bytes()).items():
        np.testing.assert_allclose(pickle.loads(stored).bags.instances, instances, atol=1e-6, err_msg=name)


# The first release's pipelines are scikit-learn's own, so no migration reaches them.
@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_pickle_of_a_loaded_model_matches_features_by_name(release):
    bags = np.array(EXPECTED[release]["new_bags"])
    swapped = wgi.Dataset(bags[:, :, ::-1], feature_names=["x1", "x0"]).bags
    for name, stored in pickle.loads((STORED / release / "loaded.pickle").read_bytes()).items():
        recorded = EXPECTED[release]["models"][name]["outputs"]["decision_function"]
        np.testing.assert_allclose(pickle.loads(stored).decision_function(swapped), recorded, atol=1e-6)


@each("files")
def test_written_data_sets_are_whole(release, name):
    assert_holds(wgi.read(STORED / release / name), EXPECTED[release]["files"][name])


@pytest.mark.parametrize(
    "folder", sorted(STORED.glob("*/comparison-*")), ids=lambda path: "/".join(path.parts[-2:])
)
def test_comparisons_are_reported_again(folder, tmp_path, without_pictures):
    copy = shutil.copytree(folder, tmp_path / "copy")
    wgi.report(copy)
    folds = pd.DataFrame(json.loads((folder / "comparison.json").read_text())["folds"])
    metric = "rmse" if "rmse" in folds else "accuracy"
    summary = pd.read_csv(copy / "summary.csv")
    assert summary[metric].tolist() == pytest.approx(folds.groupby("method")[metric].mean().tolist())


@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_auc_of_three_classes_is_computed_again(release, tmp_path, without_pictures):
    copy = shutil.copytree(STORED / release / "comparison-three", tmp_path / "copy")
    predictions = pd.DataFrame(json.loads((copy / "comparison.json").read_text())["predictions"])
    aucs = []
    for _, own in predictions.groupby(["method", "fold"]):
        scores = own.filter(like="score_").to_numpy()
        margins = [scores[:, k] - np.delete(scores, k, axis=1).max(axis=1) for k in range(3)]
        aucs.append(
            np.mean([roc_auc_score(own["label"] == name, margins[k]) for k, name in enumerate("abc")])
        )
    wgi.report(copy)
    assert pd.read_csv(copy / "folds.csv").sort_values(["method", "fold"])["auc"].tolist() == pytest.approx(
        aucs
    )


@pytest.mark.parametrize("release", RELEASES)
def test_races_are_reported_again(release, tmp_path, without_pictures):
    copy = shutil.copytree(STORED / release / "race", tmp_path / "copy")
    stored = pd.read_json(copy / "runs.jsonl", lines=True, precise_float=True)
    wgi.report(copy)
    rows = pd.read_csv(copy / "runs.csv")
    for column in ("objective", "lower_bound", "seconds"):
        assert rows[column].tolist() == pytest.approx(stored[column].tolist())
