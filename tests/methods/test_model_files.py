import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

import wgi
from helpers import BAG_METHODS, generated
from wgi.estimators.inspection import class_scores, task_of

STORED = Path(__file__).parents[1] / "models"


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if name == "model.json" else old.read(name))
    return target


@pytest.mark.parametrize(
    ("method", "params"),
    [
        *((method, {"ordered": True}) for method in BAG_METHODS),
        *(("lda", {"classifier": kind}) for kind in ("least-squares", "fisher", "perceptron", "svm")),
        (
            "joint",
            {
                "n_heads": 2,
                "solver": wgi.solvers.Alternating(init="lda"),
                "class_weight": {"007": 2},
                "tol": 1e-3,
            },
        ),
        ("convex", {"solver": wgi.solvers.Lagrangian(inner=wgi.solvers.LBFGS(30), preconditioner=None)}),
        ("log-cov", {"max_features": 2}),
    ],
)
def test_a_loaded_model_predicts_identically(method, params, tmp_path):
    bags, codes = generated(45, n_classes=3)
    model = wgi.make_method(method, **params).fit(
        list(bags), np.array(["007", "7", "=é"], dtype=object)[codes]
    )
    wgi.save(model, tmp_path / "model")
    loaded = wgi.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(bags), model.decision_function(bags))
    np.testing.assert_array_equal(loaded.predict(bags), model.predict(bags))
    wgi.save(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


@pytest.mark.parametrize(
    ("version", "name"),
    [
        (v, name)
        for v in (1, 2)
        for name in (*BAG_METHODS, "biased")
        if (v, name) != (1, "lifted") and name != "weighted"
    ],
)
def test_every_released_format_still_opens(version, name):
    folder = STORED / f"format-{version}"
    expected = json.loads((folder / "expected.json").read_text())
    model = wgi.load(folder / f"{name}.wgi")
    np.testing.assert_allclose(model.decision_function(expected["bags"]), expected[name], atol=1e-8)
    assert model.classes_.tolist() == ["no", "yes"] and model.feature_names_ == ["x0", "x1"]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_stored_tuned_models_still_open(task):
    expected = json.loads((STORED / "format-3" / "expected.json").read_text())
    model = wgi.load(STORED / "format-3" / f"tuned-{task}.wgi")
    np.testing.assert_allclose(class_scores(model, expected["bags"]), expected[task], atol=1e-8)
    assert [trial["settings"] for trial in model.trials_] == [{"C": 0.1}, {"C": 1}]


@pytest.mark.parametrize(
    "name", ["weighted-classification", "weighted-multilabel", "weighted-regression", "metric-classification"]
)
def test_stored_models_of_version_4_still_open(name):
    expected = json.loads((STORED / "format-4" / "expected.json").read_text())
    model = wgi.load(STORED / "format-4" / f"{name}.wgi")
    kind, task = name.split("-")
    np.testing.assert_allclose(class_scores(model, expected["bags"]), expected[name], atol=1e-8)
    assert (task_of(model), model.feature_names_) == (task, ["x0", "x1"])
    assert model[-1].w_.any() if kind == "weighted" else model.metric == "balanced_accuracy"


def test_a_loaded_model_matches_features_to_the_names_that_were_saved(tmp_path):
    bags, y = generated()
    arrays = list(bags)
    model = wgi.make_method("mean").fit(arrays, y)
    wgi.save(model, tmp_path / "model", feature_names=list("abcd"))
    swapped = wgi.Dataset([bag[:, ::-1] for bag in arrays], feature_names=list("dcba")).bags
    scores = wgi.load(tmp_path / "model").decision_function(swapped)
    np.testing.assert_allclose(scores, model.decision_function(arrays))


def test_a_file_holds_every_parameter(tmp_path):
    model = wgi.JointSVM(tol=0.1).fit(*generated())
    wgi.save(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert json.loads(archive.read("model.json"))["model"]["params"] == model.get_params()


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_stored_models_of_labels_and_numbers_still_open(task):
    expected = json.loads((STORED / "format-2" / f"{task}.json").read_text())
    for name, scores in expected["scores"].items():
        model = wgi.load(STORED / "format-2" / f"{task}-{name}.wgi")
        np.testing.assert_allclose(class_scores(model, expected["bags"]), scores, atol=1e-8)
        assert (task_of(model), model.label_names_) == (task, ["owl", "frog", "constant"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 99', "version 99.*upgrade"),
        ('"LinearClassifier"', '"Popen"', "unknown class"),
        ('"coef_"', '"__class__"', "unknown attribute"),
        ('"coef_"', '"other_"', "damaged"),
        ('["x0", "x1"]', "5", "not a list of 2 names"),
        ('["x0", "x1"]', '["x0"]', "not a list of 2 names"),
        ('["x0", "x1"]', '["x0", 1]', "not a list of 2 names"),
    ],
)
def test_a_newer_or_altered_file_is_refused_by_name(old, new, message, tmp_path):
    path = rewritten(
        STORED / "format-1" / "mean.wgi", tmp_path / "odd.wgi", lambda text: text.replace(old, new)
    )
    with pytest.raises(ValueError, match=f"odd.wgi.*{message}"):
        wgi.load(path)


@given(st.floats(0, 0.999), st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, place, truncate):
    whole = STORED / "format-1" / "lda.wgi"
    data = bytearray(whole.read_bytes())
    path = tmp_path_factory.mktemp("damage") / "bad.wgi"
    data[int(place * len(data))] ^= 0xFF
    path.write_bytes(data[: int(place * len(data))] if truncate else data)
    try:
        scores = wgi.load(path).decision_function(np.ones((1, 2, 2)))
    except ValueError as error:
        assert "bad.wgi" in str(error)
    else:
        assert scores == wgi.load(whole).decision_function(np.ones((1, 2, 2)))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="pipe"):
        wgi.save(wgi.make_method("mean").fit(*generated()), tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


def test_a_model_that_cannot_be_saved_leaves_the_old_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(ValueError, match="KNeighborsClassifier"):
        wgi.save(wgi.make_method("mean", classifier=KNeighborsClassifier()).fit(*generated()), path)
    with pytest.raises(ValueError, match="fit first"):
        wgi.save(wgi.make_method("mean"), path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
