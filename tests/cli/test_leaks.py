"""What a test part shares with the training part, and test data that are not what the model expects."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wgi
from wgi.datasets import make_bags
from wgi.experiments.evaluate.folds import make_folds

DATA = replace(make_bags(40, n_features=2), groups=np.arange(40) // 4)
HALVES = np.repeat(["train", "test"], 20)
CROSSING = replace(DATA, groups=np.arange(40) % 3)
PATIENTS = replace(DATA, groups=None, ids=np.arange(40) % 20)


def halves(data, **changes):
    return {"data": data.subset(HALVES == "train"), "test": replace(data.subset(HALVES == "test"), **changes)}


def noise(n_bags):
    return wgi.Dataset(np.random.default_rng(0).normal(size=(n_bags, 2, 40)), np.arange(n_bags) % 2)


def table_of(data, **columns):
    """Not by `wgi.write`, which would name the columns in its own way."""
    by_bag = {"bag": np.arange(len(data.bags)), "label": data.labels} | columns
    rows = {name: np.repeat(values, data.bags.sizes) for name, values in by_bag.items()}
    return pd.DataFrame(rows | {"a": data.bags.instances[:, 0], "b": data.bags.instances[:, 1]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": replace(CROSSING, split=HALVES)}, "3 groups in both train and test"),
        (halves(CROSSING), "3 groups in both train and test"),
        (halves(DATA, groups=np.repeat(["004", "3.0", "-1", "other"], 5)), "2 groups in both"),
        (halves(replace(DATA, groups=np.repeat(["P1", "P11", "p-01", "P1-1"], 10))), "1 group in both"),
        *(
            (halves(replace(PATIENTS, roles={"bag": f"column {name!r}"})), "20 groups in both")
            for name in ("patient_id", "case_id", "Speaker")
        ),
        (halves(replace(PATIENTS, roles={"bag": "column 'patient'"}), roles={}), "20 groups in both"),
        (halves(DATA, groups=None), "has none, so the two may share some"),
        (halves(PATIENTS, groups=np.arange(20)), "has none, so the two may share some"),
    ],
)
def test_a_group_on_both_sides_stops_unless_that_is_meant(options, message):
    with pytest.raises(ValueError, match=f"{message}.*shared_groups=True"):
        wgi.compare(methods="mean", **options)
    (note,) = wgi.compare(methods="mean", shared_groups=True, **options).notes
    assert message in note


@pytest.mark.filterwarnings("error")
def test_a_clean_split_passes_without_a_word():
    for options in (halves(DATA), halves(PATIENTS), {"data": DATA, "folds": 2}):
        assert wgi.compare(methods="mean", **options).notes == ()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_group_column_reaches_a_test_file_and_the_report_counts_the_shared(cli, suffix, without_pictures):
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    table = table_of(DATA, litter=np.arange(40) % 20)
    table[table["bag"] < 20].to_csv("train.csv", index=False)
    getattr(table[table["bag"] >= 20], f"to_{suffix}")(f"test.{suffix}", index=False)
    line = f"evaluate train.csv --test test.{suffix} --group-column litter -m mean-var --out o"
    refused = cli(line)
    assert (refused.status, refused.out) == (2, "")
    assert "20 groups in both train and test" in refused.err and "--shared-groups" in refused.err
    assert "20 groups in both" in cli(f"{line} --shared-groups").out
    Path("o/summary.md").unlink()
    assert cli("report o").status == 0 and "20 groups in both" in Path("o/summary.md").read_text("utf-8")


def test_predict_scores_no_part_that_shares_groups_with_training(cli):
    wgi.write(replace(CROSSING, split=HALVES, instance_labels=CROSSING.informative * 1), "split.npz")
    assert cli("fit split.npz -m mean -o m").status == 0
    for command, figure in (
        ("predict", "accuracy on the test part:"),
        ("explain", "AUC on the test part, t"),
    ):
        plain = cli(f"{command} m split.npz")
        meant = cli(f"{command} m split.npz --shared-groups")
        assert plain.status == 0 and plain.out == meant.out
        assert figure not in plain.err and "on the train part" in plain.err and "--shared-groups" in plain.err
        assert figure in meant.err and "3 groups in both" in meant.err


def test_classes_of_one_group_each_cannot_be_cross_validated():
    with pytest.raises(ValueError, match=r"only one group.*--drop-column"):
        wgi.compare(replace(DATA, groups=DATA.labels), "mean")


def test_copies_share_a_fold_and_count_once():
    twice = noise(60).subset(np.arange(120) % 60)
    assert not any(set(fold.train % 60) & set(fold.test % 60) for fold in make_folds(twice))
    found = wgi.compare(twice, "mean-var", folds=5)
    assert found.summary["accuracy"][0] < 0.65 and found.predictions["group"].nunique() == 60


def test_a_given_test_part_stays_whole_and_its_copies_are_not_trained_on(cli):
    data = noise(50).subset(np.r_[0:30, 20:50])
    split = replace(data, split=np.repeat(["train", "test"], 30))
    test = data.subset(np.arange(30, 60))
    expected = wgi.compare(data.subset(np.arange(20)), "mean", test=test).predictions["score_1"]
    for found in (wgi.compare(split, "mean"), wgi.compare(data.subset(np.arange(30)), "mean", test=test)):
        np.testing.assert_allclose(found.predictions["score_1"], expected)
        assert found.notes == ("Left out of training: 10 bags identical to a held-out bag.",)
    wgi.write(split, "split.npz")
    assert "10 bags identical" in cli("fit split.npz -m mean -o m").err
    np.testing.assert_allclose(cli("predict m split.npz").table["score"][30:], expected)
    with pytest.raises(ValueError, match="none is left to train on"):
        wgi.compare(test, "mean", test=replace(test))


@pytest.mark.parametrize(
    ("classes", "spelled"),
    [(["normal", "tumour"], ["Normal", "TUMOUR "]), ([0, 1], ["0.0", "+1"]), (["a", "é"], ["a", "e\u0301"])],
)
def test_other_spellings_of_the_classes_give_the_same_score(classes, spelled):
    options = halves(replace(DATA, labels=np.array(classes)[DATA.labels]))
    expected = wgi.evaluate(methods="mean", **options)["auc"]
    options["test"] = replace(options["test"], labels=np.array(spelled)[DATA.labels[20:]])
    assert wgi.evaluate(methods="mean", **options)["auc"].equals(expected)


@pytest.mark.parametrize("labels", [["normal", "tumor"], ["0", "1"], ["normal", "tumour", "NA"]])
def test_test_labels_that_may_mean_something_else_give_no_score(cli, labels):
    table_of(replace(DATA, labels=np.resize(["normal", "tumour"], 40))).to_csv("train.csv", index=False)
    test = make_bags(12, n_features=2, random_state=1)
    table_of(replace(test, labels=np.resize(labels, 12))).to_csv("test.csv", index=False)
    evaluated = cli("evaluate train.csv --test test.csv -m mean")
    assert evaluated.status == 2 and "--missing-label " in evaluated.err
    if "NA" in labels:
        assert "8 to test" in cli("evaluate train.csv --test test.csv -m mean --missing-label NA").out
    cli("fit train.csv -m mean -o m")
    predicted = cli("predict m test.csv")
    assert len(predicted.table) == 12 and "not scored" in predicted.err and "accuracy" not in predicted.err


def test_another_encoders_features_are_refused(cli):
    wgi.write(replace(DATA.subset(np.arange(20)), provenance={"encoder": "uni"}), "train/")
    wgi.write(replace(DATA.subset(np.arange(20, 40)), provenance={"encoder": "virchow"}), "test/")
    cli("fit train -m mean -o m")
    for line in ("predict m test", "explain m test", "evaluate train --test test -m mean"):
        refused = cli(line)
        assert (
            (refused.status, refused.out) == (2, "")
            and "'virchow'" in refused.err
            and "--ignore-provenance" in refused.err
        )
        assert cli(f"{line} --ignore-provenance").status == 0


def test_a_model_that_was_trained_on_a_column_which_is_now_carried_still_predicts(cli):
    table = table_of(DATA).rename(columns={"a": "timestamp"})
    table.to_csv("clock.csv", index=False)
    model = wgi.make_method("mean").fit(DATA.bags, DATA.labels)
    wgi.save(model, "m", feature_names=["timestamp", "b"])
    np.testing.assert_allclose(cli("predict m clock.csv").table["score"], model.decision_function(DATA.bags))
    cli("convert clock.csv clock.npz")
    assert "--feature-column" in cli("predict m clock.npz").err


def test_a_rare_class_decides_tuning_and_is_counted_by_predict(cli, rng):
    y = (np.arange(300) % 20 == 0).astype(int)
    table_of(wgi.Dataset(rng.normal(size=(300, 2, 2)) + 0.7 * y[:, None, None], y)).to_csv(
        "r.csv", index=False
    )
    fitted = cli("fit r.csv -m mean --tune class_weight=none,balanced --inner-folds 3 --json -o m")
    assert json.loads(fitted.out)["chosen"] == {"class_weight": "balanced"}
    assert "so the metric is balanced accuracy" in fitted.err
    predicted = cli("predict m r.csv")
    is_right = predicted.table["prediction"].astype(int) == y
    assert f"balanced accuracy: {is_right.groupby(y).mean().mean():.1%}" in predicted.err
