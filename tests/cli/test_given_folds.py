"""Folds from a splitter, from pairs, from a column and from CLAM's files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, RepeatedStratifiedKFold, ShuffleSplit, cross_val_score

import wgi
from wgi.datasets import make_bags

IDS = np.array([f"s{number}" for number in range(30)])
DATA = replace(make_bags(30, n_features=2, bag_size=3), ids=IDS)
FOLD = np.arange(30) // 2 % 3
PAIRS = [(np.flatnonzero(fold != FOLD), np.flatnonzero(fold == FOLD)) for fold in range(3)]


def held_out(predictions):
    return {fold: own.tolist() for fold, own in predictions.groupby("fold")["bag"]}


def table_of(**columns):
    by_bag = {"bag": IDS} | columns
    rows = {name: np.repeat(values, 3) for name, values in by_bag.items()}
    return pd.DataFrame(rows | dict(zip("ab", DATA.bags.instances.T, strict=True)))


def write_splits(number, **parts):
    Path("splits").mkdir(exist_ok=True)
    pd.DataFrame({part: pd.Series(ids) for part, ids in parts.items()}).to_csv(f"splits/splits_{number}.csv")


@pytest.mark.parametrize(
    "folds", [PAIRS, [(fold != FOLD, fold == FOLD) for fold in range(3)], ShuffleSplit(3, random_state=0)]
)
def test_given_folds_score_as_in_scikit_learn(folds):
    expected = cross_val_score(wgi.make_method("mean"), DATA.bags, DATA.labels, cv=folds)
    assert wgi.compare(DATA, "mean", folds=folds).folds["accuracy"].tolist() == pytest.approx(expected)


def test_positions_count_the_bags_without_a_label_and_replace_a_split():
    labels = np.where(np.arange(30) < 2, None, DATA.labels)
    data = replace(DATA, ids=None, labels=labels, split=np.tile(["train", "val", "test"], 10))
    with pytest.warns(UserWarning, match="the given folds replace"):
        found = wgi.compare(data, "mean", folds=iter(PAIRS))
    assert held_out(found.predictions)[0] == list(map(str, PAIRS[0][1][2:]))
    assert found.notes == ("Neither trained nor tested on in any fold: 2 bags.",)


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ([([0, 1, 2], [2, 3])], "fold 0: both its train and its test part have the bag 's2'"),
        ([PAIRS[0], ([0, 1], [30])], "fold 1: positions run from 0 to 29, but one is 30"),
        ([([0, 1], [-1])], "but one is -1"),
        ([([0, 1], [2, 2])], "'s2' twice"),
        ([([0, 1], [])], "test part has no bag"),
        ([([True, False], [2])], "a mask of the 30 bags"),
        (PAIRS[0], "item 0 is no pair"),
        (FOLD, "item 0 is no pair"),
        ([], "it is empty"),
        (2.5, "not 2.5"),
    ],
)
def test_faulty_folds_are_named(folds, message):
    with pytest.raises(ValueError, match=message):
        wgi.compare(DATA, "mean", folds=folds)


def test_groups_and_copies_are_kept_apart_as_on_one_split():
    data = replace(DATA, groups=np.arange(30) // 3)
    assert not wgi.compare(data, "mean", folds=GroupKFold(2)).notes
    with pytest.raises(ValueError, match=r"each split has 5 to 10 groups in both.*shared_groups"):
        wgi.compare(data, "mean", folds=PAIRS)
    assert "5 to 10 groups" in wgi.compare(data, "mean", folds=PAIRS, shared_groups=True).notes[0]

    copied = replace(DATA, bags=DATA.bags[np.array([2, *range(1, 30)])])
    found = wgi.compare(copied, "mean", folds=PAIRS)
    assert found.folds[["n_train", "n_test"]].to_numpy().tolist() == [[19, 10], [19, 10], [20, 10]]
    assert "0 to 1 bag identical" in found.notes[0]


def test_to_test_the_same_bags_again_narrows_no_interval():
    def width(folds):
        summary = wgi.evaluate(data, ["mean", "mean-var"], folds=folds, metric="auc")
        return summary["difference_high"][0] - summary["difference_low"][0]

    data = wgi.Dataset(np.random.default_rng(0).normal(size=(60, 3, 2)), np.arange(60) % 2)
    pair = (np.arange(30), np.arange(30, 60))
    assert width([pair] * 5) == pytest.approx(width([pair]))

    found = wgi.compare(data, ["mean", "mean-var"], folds=RepeatedStratifiedKFold(n_splits=3, n_repeats=2))
    tables = {"folds": found.folds, "predictions": found.predictions}
    marked = replace(found, **{name: own.assign(repeat=own["fold"] // 3) for name, own in tables.items()})
    assert found.summary["difference_low"][0] <= marked.summary["difference_low"][0]


def test_resuming_takes_only_the_rows_of_the_same_fold(tmp_path):
    wgi.compare(DATA, "mean-var", folds=PAIRS, out=tmp_path, draw=False)
    others = [PAIRS[0], (PAIRS[1][0][2:], PAIRS[1][1]), (PAIRS[2][0], PAIRS[2][1][2:])]
    resumed = wgi.compare(DATA, "mean-var", folds=others, out=tmp_path, draw=False)
    assert len((tmp_path / "folds.jsonl").read_text().splitlines()) == 5
    pd.testing.assert_frame_equal(
        resumed.predictions, wgi.compare(DATA, "mean-var", folds=others).predictions
    )


@pytest.mark.parametrize(
    "source",
    [
        "own.csv",
        "bare.csv --labels labels.csv",
        "own.npz",
        "carried.npz",
        "carried.csv",
        "own.csv --group-column cv",
    ],
)
def test_a_fold_column_is_found_wherever_it_is_and_is_no_feature(cli, source):
    table_of(label=DATA.labels, cv=FOLD + 1).to_csv("own.csv", index=False)
    table_of().to_csv("bare.csv", index=False)
    pd.DataFrame({"bag": IDS, "sick": DATA.labels, "cv": FOLD + 1.0})[::-1].to_csv("labels.csv", index=False)
    np.savez("own.npz", X=np.stack(DATA.bags), y=DATA.labels, ids=IDS, cv=FOLD + 1)
    for name in ("carried.npz", "carried.csv"):
        wgi.write(wgi.read("own.csv", carry_columns="cv"), name)
    outcome = cli(f"evaluate {source} --fold-column cv -m mean --json")
    expected = wgi.evaluate(DATA, "mean", folds=PAIRS)
    assert json.loads(outcome.out)[0]["auc"] == pytest.approx(expected["auc"][0]), outcome.err


def test_a_fold_of_minus_one_is_only_trained_on_and_a_blank_is_left_out(cli):
    table_of(label=DATA.labels, fold=[-1, -1, None, *FOLD[3:]]).to_csv("own.csv", index=False)
    out = cli("evaluate own.csv --fold-column fold -m mean").out
    assert "3 folds" in out and "never tested: 2 bags" in out and "in any fold: 1 bag" in out


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.arange(90) % 2, "bag 's0' has several values"),
        (np.repeat(["train", "test"], 45), "--split-column"),
        (np.ones(90), "train part has no bag"),
        (np.repeat(FOLD / 2, 3), "0.5, which is no number of a fold"),
        (np.repeat(["l", *FOLD[1:]], 3), "numbers of folds, but 'l' for bag 's0'"),
    ],
)
def test_a_column_that_is_not_of_folds_stops(cli, values, message):
    table_of(label=DATA.labels).assign(cv=values).to_csv("own.csv", index=False)
    outcome = cli("evaluate own.csv --fold-column cv -m mean")
    assert outcome.status and message in outcome.err


def test_clam_splits_train_on_train_alone_and_count_the_slides_without_a_bag(cli):
    wgi.write(DATA, "slides.npz")
    write_splits(10, train=[*IDS[10:], "lost", "gone"], val=IDS[6:10], test=[f"{s}.svs" for s in IDS[:6]])
    write_splits(2, train=IDS[:16], val=[*IDS[16:20], "lost"], test=IDS[20:])
    Path("splits/splits_2_bool.csv").write_text(",train,val,test\ns0,True,False,False\n")
    found = wgi.compare("slides.npz", "mean", folds="splits")
    assert found.folds[["fold", "n_train", "n_test"]].to_numpy().tolist() == [[2, 16, 10], [10, 20, 6]]
    assert held_out(found.predictions) == {2: IDS[20:].tolist(), 10: IDS[:6].tolist()}
    assert "for want of a bag: 1 to 2 listed ids" in cli("evaluate slides.npz --splits splits -m mean").out


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (
            {"train": [f"p{n}" for n in range(20)] + ["s0", "s1"], "test": IDS[2:4]},
            "only 4 are those of bags",
        ),
        ({"train": [f"s{n}" for n in range(1, 20)], "test": [f"s{n}" for n in range(20, 31)]}, "from 0"),
        ({"train": IDS[:20], "test": IDS[19:]}, "both its train and its test part have the bag 's19'"),
        ({"train": IDS[:20], "val": IDS[20:]}, "a column `test`"),
    ],
)
def test_splits_of_other_ids_stop(cli, parts, message):
    wgi.write(DATA, "slides.npz")
    write_splits(0, **parts)
    outcome = cli("evaluate slides.npz --splits splits -m mean")
    assert outcome.status and "splits_0.csv" in outcome.err and message in outcome.err


def test_the_lung_slides_on_their_published_splits(cli, shared):
    line = f"evaluate {shared}/data/tcga_lung.npz --splits {shared}/data/tcga_lung_splits -m mean --jobs 1"
    outcome = cli(f"{line} --shared-groups --json")
    assert json.loads(outcome.out)[0]["auc"] == pytest.approx(0.923, abs=5e-4)
    assert "75 listed ids" in outcome.err and "4 to 12 groups" in outcome.err
