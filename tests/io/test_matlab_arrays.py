"""A .mat file of plain arrays reads as an .npz file does."""

import numpy as np
import pytest
from scipy.io import savemat

import wgi

CUBE = np.random.default_rng(0).normal(size=(6, 4, 3))
LAST = np.moveaxis(CUBE, 0, -1)
Y = np.array([1, 2, 2, 1, 2, 1])
WORDS = np.array(["left", "up", "up", "left", "up", "left"])


@pytest.fixture
def read(tmp_path):
    def saved_and_read(variables, **options):
        savemat(tmp_path / "a.mat", variables)
        return wgi.read(tmp_path / "a.mat", **options)

    return saved_and_read


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    ("labels", "expected"),
    [(Y[:, None] * 1.0, Y), (Y[None], Y), (WORDS, WORDS), (WORDS.astype(object)[:, None], WORDS)],
)
def test_the_bags_are_on_the_axis_that_matches_the_labels(read, axis, labels, expected):
    data = read({"x": np.moveaxis(CUBE, 0, axis), "Y": labels, "info": {"rate": 100}})
    assert np.array_equal(np.stack(data.bags), CUBE)
    assert data.labels.astype(str).tolist() == expected.astype(str).tolist()
    assert ("first", "middle", "last")[axis] in data.roles["axes"]


def test_the_other_arrays_have_their_roles(read):
    names = np.array(["a", "bb", "c", "d"], dtype=object)
    variables = {"eeg": LAST, "y": Y / 2, "task": "regression", "feature_names": names}
    data = read(variables | {"subject": [7.0, 7, 8, 8, 9, 9]}, features_key="eeg", features_first=True)
    assert np.array_equal(np.stack(data.bags), CUBE.mT) and data.feature_names == names.tolist()
    assert data.task == "regression" and data.labels.tolist() == (Y / 2).tolist()
    assert data.groups.tolist() == [7, 7, 8, 8, 9, 9]

    several = np.column_stack([Y == 1, np.arange(6) < 3])
    for labels in (several, several.T):
        assert np.array_equal(read({"X": LAST, "y": labels}).labels, several)
    narrow = read({"X": CUBE.reshape(-1, 1), "lengths": [12.0] * 6, "y": Y})
    assert np.array_equal(np.stack(narrow.bags), CUBE.reshape(6, 12, 1))


def test_the_training_labels_give_the_axis_of_every_part(read):
    with pytest.warns(UserWarning, match="no label for 4 bags"):
        data = read({"x_train": LAST, "y_train": Y, "x_test": LAST[..., :4] + 1})
    assert np.array_equal(np.stack(data.bags), [*CUBE, *CUBE[:4] + 1])
    assert data.split.tolist() == ["train"] * 6 + ["test"] * 4
    # Alone, the training part could have its four bags on either of two axes.
    data = read({"X_train": LAST[..., :4], "y_train": Y[:4], "X_test": LAST[..., 4:], "y_test": Y[4:]})
    assert np.array_equal(np.stack(data.bags), CUBE) and data.labels.tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"X": LAST[..., :4], "y": Y[:4]}, "4 x 3 x 4.*several axes.*'first', 'last' as --bag-axis"),
        ({"X": LAST, "y": np.eye(3, 6)}, "several axes.*'middle', 'last' as --bag-axis"),
        ({"X": LAST}, "no variable y or labels.*--bag-axis"),
        ({"X": LAST[..., 0]}, "'offsets' or 'lengths'"),
    ],
)
def test_an_axis_in_doubt_must_be_named(read, variables, message):
    with pytest.raises(ValueError, match=message):
        read(variables)
    bags = np.stack(read(variables, bag_axis="last").bags)
    assert np.array_equal(bags, CUBE[: np.atleast_3d(variables["X"]).shape[2]])


@pytest.mark.parametrize(
    ("variables", "options", "message"),
    [
        ({"X": LAST, "y": Y[:5]}, {}, r"no axis .* 4 x 3 x 6 and y has shape \(5,\)"),
        ({"X": LAST, "y": Y}, {"bag_axis": "first"}, "there are 4 bags, but labels"),
        ({"X": LAST, "y": Y}, {"bag_axis": 2}, "must be 'first', 'middle' or 'last'"),
        ({"X": LAST, "y": np.array([*WORDS[:5], ""], dtype=object)}, {}, "may stand for no label"),
        ({"X": np.array([CUBE[0], CUBE[1, :2].T[:, :1]], dtype=object), "y": [1, 2]}, {}, "cell array"),
        ({"X": LAST, "y": {"classes": Y}}, {}, "y must be numbers, text"),
        ({"features": CUBE[0], "bag_ids": Y[:4]}, {"bag_axis": "last"}, "does not apply"),
        ({"data": LAST, "y": Y}, {}, "but has .data., .y.: name the features with --features-key"),
    ],
)
def test_faults_are_named(read, variables, options, message):
    with pytest.raises(ValueError, match=message):
        read(variables, **options)
