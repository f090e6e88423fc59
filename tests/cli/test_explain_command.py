from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import wgi
from wgi.cli import run
from wgi.plots.instances import importance, importance_figure


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The marked instances are in the bags of `cancer`, the class that a negative score stands for."""
    monkeypatch.chdir(tmp_path)
    made = wgi.datasets.make_bags(20, n_features=3, bag_size=(5, 9))
    marked = made.informative & np.repeat(made.labels == 0, made.bags.sizes)
    places = np.arange(made.bags.n_instances)
    data = replace(
        made,
        labels=np.array(["cancer", "normal"])[made.labels],
        instance_labels=marked.astype(int),
        carried={"score": places / 4, "coords": np.column_stack([places % 3, places // 3])},
    )
    wgi.write(data, "a.npz")
    wgi.save(wgi.make_method("mean").fit(data.bags, data.labels), "m.wgi")
    return lambda line: (run(f"explain m.wgi a.npz {line}".split()), capsys.readouterr().err)


def test_carried_columns_the_top_instances_and_the_instance_auc(cli):
    notes = cli("-o all.csv")[1] + cli("-o top.csv --top 2 --bag 7 --bag 3")[1]
    rows = pd.read_csv("all.csv")
    top = pd.read_csv("top.csv")
    assert rows["carried_score"].tolist() == (rows.index / 4).tolist() and "coords_y" in rows
    expected = pd.concat(rows[rows["bag"] == bag].nsmallest(2, "share") for bag in (7, 3))
    pd.testing.assert_frame_equal(top, expected.reset_index(drop=True))
    assert f"toward 'cancer': {roc_auc_score(rows['instance_label'], -rows['share']):.3f}" in notes
    mixed = [bag for _, bag in rows.groupby("bag") if bag["instance_label"].any()]
    within = np.mean([roc_auc_score(bag["instance_label"], -bag["share"]) for bag in mixed])
    assert f"{within:.3f} within 10 bags" in notes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--bag 99", "no bag '99'"),
        ("--toward ill", "'cancer', 'normal'"),
        ("--plot a.txt", ".png"),
        ("--plot a.png --over time", "'coords_x'"),
    ],
)
def test_a_bad_request_writes_nothing(cli, tmp_path, line, message):
    status, notes = cli(f"-o out.csv {line}")
    assert (
        status == 2 and message in notes and sorted(p.name for p in tmp_path.iterdir()) == ["a.npz", "m.wgi"]
    )


def test_a_map_has_a_tile_at_each_patch_and_a_panel_for_each_joined_file():
    coords = 256 * np.array([[0, 0], [1, 0], [0, 0], [0, 1], [5, 1]])
    data = wgi.Dataset([np.ones((5, 1))], ids=["$p"], carried={"slide": list("aabbb"), "coords": coords})
    first, second, _ = importance_figure(data, np.arange(5) / 5, np.array(["ill"])).axes
    tiles = second.collections[0]
    assert [first.get_title(), second.get_title()] == [r"\$p: a", r"\$p: b"] and second.yaxis_inverted()
    assert tiles.get_array().tolist() == [2, 3, 4] and tiles.norm.vmax == first.collections[0].norm.vmax
    assert tiles.get_paths()[2].get_extents().bounds == (5 * 256 - 128, 128, 256, 256)


def test_a_curve_follows_the_times_not_the_rows():
    above, below = importance([-1, 2], [1.0, 0.0], ax=Figure().subplots()).collections
    assert above.get_paths()[0].contains_point((0, 1.9)) and below.get_paths()[0].contains_point((1, -0.9))


@pytest.mark.parametrize("name", ["patient", "case_id", "instance_label", "carry:t"])
def test_a_models_feature_stays_one_whatever_its_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    data = wgi.datasets.make_bags(12, n_features=2, bag_size=(2, 3))
    model = wgi.make_method("mean").fit(data.bags, data.labels)
    wgi.save(model, "m.wgi", feature_names=[name, "x"])
    rows = pd.DataFrame(data.bags.instances, columns=[name, "x"])
    rows.assign(bag=np.repeat(range(12), data.bags.sizes)).to_csv("a.csv", index=False)
    assert run(["predict", "m.wgi", "a.csv", "-o", "p.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("p.csv")["score"], model.decision_function(data.bags))
