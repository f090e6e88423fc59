import json

import numpy as np
import pandas as pd
import pytest

import wgi
from wgi.datasets.dataset import describe

BAGS = [[[1.5, 2], [3, 4]], [[7, 8]], [[5, 6], [0, 1]]]
MATRIX = [[1, 0], [1, 1], [0, 0]]
TARGETS = [6.0, -0.25, 1e9]


def table(header, *cells):
    rows = [f"{i},{f},{g},{cells[i]}\n" for i, bag in enumerate(BAGS) for f, g in bag]
    return f"bag,f,g,{header}\n" + "".join(rows)


def flat_arff(attributes, *cells):
    start = "@attribute bag string\n@attribute f real\n@attribute g real\n"
    return start + attributes + "@data\n" + table("", *cells).partition("\n")[2]


def weka(attributes, *cells):
    start = (
        "@attribute id string\n@attribute bag relational\n@attribute f real\n@attribute g real\n@end bag\n"
    )
    bags = ["\\n".join(f"{f},{g}" for f, g in bag) for bag in BAGS]
    return start + attributes + "@data\n" + "".join(f'{i},"{bags[i]}",{cells[i]}\n' for i in range(3))


BINARY = "@attribute frog {0,1}\n@attribute owl {0,1}\n"
NUMERIC = "@attribute mass numeric\n"
COLUMNS = table("frog,owl", "1,0", "1,1", "0,0")
MASSES = table("mass", "6", "-0.25", "1e9")
SERIES = "@targetLabel true\n@data\n1.5,3:2,4:6\n7:8:-0.25\n5,0:6,1:1e9\n"
BOTH = {"label_column": ["frog", "owl"]}
MULTILABEL = {"task": "multilabel"}
REGRESSION = {"task": "regression"}
MASS = {"label_column": "mass", "task": "regression"}


@pytest.fixture
def read(tmp_path):
    def read_text(suffix, text, **options):
        (tmp_path / f"data.{suffix}").write_text(text)
        return wgi.read(tmp_path / f"data.{suffix}", **options)

    return read_text


def assert_holds(data, task, labels, names):
    assert [bag.tolist() for bag in data.bags] == BAGS
    assert (data.task, data.labels.tolist(), data.label_names) == (task, labels, names)
    assert data.labels.dtype == (np.int64 if task == "multilabel" else np.float64)


@pytest.mark.parametrize(
    ("suffix", "text", "options"),
    [
        ("csv", COLUMNS, BOTH),
        ("csv", COLUMNS, {"label_column": (3, -1)}),
        ("csv", table("frog,owl", "True,false", "1.0,TRUE", "0,0"), BOTH),
        ("csv", COLUMNS.replace("3,4,1,0", "3,4,1.0,0"), BOTH),
        ("csv", COLUMNS.replace("frog,owl", "label:frog,label:owl"), {}),
        ("csv", table("label", "frog", "owl; frog", ";"), MULTILABEL),
        ("csv", table("label", "frog", "frog|owl|frog", "[]"), MULTILABEL),
        ("csv", table("label", "['frog']", "\"['frog', 'owl']\"", "[]"), MULTILABEL),
        ("arff", weka(BINARY, "1,0", "1,1", "0,0"), {}),
        ("arff", flat_arff(BINARY, "1,0", "1,1", "0,0"), MULTILABEL),
    ],
)
def test_each_spelling_of_several_labels_gives_one_matrix(read, suffix, text, options):
    assert_holds(read(suffix, text, **options), "multilabel", MATRIX, ["frog", "owl"])


@pytest.mark.parametrize(
    ("suffix", "text", "options", "name"),
    [
        ("csv", MASSES, MASS, "mass"),
        ("csv", MASSES.replace("3,4,6", "3,4,6.0"), MASS, "mass"),
        ("csv", MASSES.replace(",", ";").replace(".", ","), MASS, "mass"),
        ("csv", MASSES.replace("mass", "target:mass"), {}, "mass"),
        ("ts", SERIES, {}, "target"),
        ("arff", weka(NUMERIC, *TARGETS), REGRESSION, "mass"),
        ("arff", flat_arff(NUMERIC, *TARGETS), REGRESSION, "mass"),
    ],
)
def test_each_format_gives_the_same_targets(read, suffix, text, options, name):
    assert_holds(read(suffix, text, **options), "regression", TARGETS, [name])


def test_numbers_are_classes_unless_the_file_or_the_user_says(read):
    data = read("arff", weka(NUMERIC, 0, 1, 1.0))
    assert (data.task, data.labels.tolist(), data.label_names) == (None, ["0", "1", "1"], None)
    data = read("ts", SERIES, task="classification")
    assert (data.task, data.labels.tolist()) == ("classification", ["6", "-0.25", "1e9"])
    data = read("arff", weka(BINARY, "1,0", "1,1", "0,0"), label_column="owl")
    assert (data.task, data.labels.tolist(), data.feature_names) == (None, ["0", "1", "0"], ["f", "g"])


def test_labels_that_are_all_unknown_leave_bags_to_predict(read):
    for write in (weka, flat_arff):
        data = read("arff", write(BINARY, "?,?", "?,?", "?,?"), **MULTILABEL)
        assert (data.labels, data.feature_names) == (None, ["f", "g"])


def test_a_second_file_gives_each_task_in_the_order_of_the_bags(read, tmp_path):
    bare = table("", "", "", "")
    labels = tmp_path / "labels.csv"
    labels.write_text("bag,frog,owl\n2,0,0\n0,1,0\n1,1,1\n")
    for options in (BOTH, MULTILABEL):
        assert_holds(read("csv", bare, labels=labels, **options), "multilabel", MATRIX, ["frog", "owl"])
    assert_holds(
        read("csv", bare, labels=labels, **BOTH, **REGRESSION), "regression", MATRIX, ["frog", "owl"]
    )
    labels.write_text("bag;mass\n0;1.234\n1;2\n2;3\n")
    frame = pd.DataFrame({"bag": [0, 1, 2], "f": 0.5})
    assert wgi.read(frame, labels=labels, decimal=".", **REGRESSION).labels.tolist() == [1.234, 2, 3]
    labels.write_text("bag\tmass\n2\t1e9\n0\t6\n1\t-0,25\n")
    assert_holds(read("csv", bare, labels=labels, **REGRESSION), "regression", TARGETS, ["mass"])


def test_typed_tables_give_each_task(tmp_path):
    frame = pd.DataFrame({"bag": [0, 0, 1, 2, 2], "frog": [True] * 3 + [False] * 2, "owl": [0, 0, 1, 0, 0]})
    frame[["f", "g"]] = np.concatenate(BAGS)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (frame, tmp_path / "a.xlsx"):
        assert_holds(wgi.read(source, **BOTH), "multilabel", MATRIX, ["frog", "owl"])


def test_npz_gives_each_task_and_leaves_the_users_own_arrays_alone(tmp_path):
    def read(task=None, **arrays):
        np.savez(tmp_path / "a.npz", X=np.concatenate(BAGS), lengths=[2, 1, 2], **arrays)
        return wgi.read(tmp_path / "a.npz", task=task)

    assert_holds(read(y=MATRIX), "multilabel", MATRIX, ["0", "1"])
    assert_holds(read(y=MATRIX, label_names=["a", "b"]), "multilabel", MATRIX, ["a", "b"])
    assert_holds(read("regression", y=TARGETS), "regression", TARGETS, ["target"])
    data = read(y=[0, 1, 0], targets=TARGETS, label_names=["no", "yes"])
    assert (data.task, data.labels.tolist(), data.label_names) == (None, [0, 1, 0], None)
    with pytest.raises(ValueError, match=r"a\.npz: bag 1 .*column 0.*not '2'.*--task"):
        read(y=[[1, 0], [2, 1], [0, 0]])


@pytest.mark.parametrize(
    ("suffix", "text", "options", "message"),
    [
        ("csv", MASSES.replace("-0.25", "NaN"), MASS, "line 4, column 'mass'.*missing"),
        ("csv", MASSES.replace("1.5,2,6", "1.5,2,NaN"), MASS, "line 2, column 'mass'.*missing"),
        ("csv", MASSES.replace("-0.25", ""), MASS, "line 4, column 'mass': the target is missing"),
        ("csv", MASSES.replace("1e9", "<5"), MASS, "line 5, column 'mass'.*'<5' is not a number"),
        ("csv", MASSES.replace("1e9", "inf"), MASS, "line 5, column 'mass'.*not finite"),
        ("csv", MASSES.replace("1e9", '"1,000"'), MASS, "line 5, column 'mass'.*thousands"),
        ("csv", MASSES.replace("3,4,6", "3,4,7"), MASS, "line 3, column 'mass'.*two targets"),
        ("csv", MASSES + "Total,16.5,21,1e9\n", MASS, "line 7, column 'bag'.*row of totals"),
        ("csv", COLUMNS.replace("8,1,1", "8,1,2"), BOTH, "line 4, column 'owl'.*0 or 1, not '2'.*--task"),
        ("csv", COLUMNS.replace("8,1,1", "8,1,"), BOTH, "line 4, column 'owl'.*missing"),
        ("csv", table("label", 0, "x", 1), MULTILABEL, "line 4, column 'label'.*0 or 1, not 'x'"),
        ("csv", COLUMNS, BOTH | {"task": "classification"}, "one class a bag, not 2"),
        ("csv", COLUMNS, {"label_column": ["owl", -1]}, "'owl' is named twice"),
        ("csv", COLUMNS.replace("frog,owl", "label:a,target:b"), {}, "both labels and targets"),
        ("ts", SERIES.replace("-0.25", "?"), {}, "line 4, last value.*missing"),
        ("ts", SERIES.replace("7:8:-0.25", "7:8"), {}, "line 4 has 1 feature"),
        ("arff", weka(NUMERIC, 1, "?", 2), REGRESSION, "line 9, column 'mass': the target is missing"),
        ("arff", weka(BINARY, "1,?", "1,?", "0,?"), {}, "line 9, column 'owl'.*missing"),
    ],
)
def test_a_bad_label_is_named_with_its_place(read, suffix, text, options, message):
    with pytest.raises(ValueError, match=rf"data\.{suffix}: .*{message}"):
        read(suffix, text, **options)


def test_tags_in_two_cases_are_refused(read):
    with pytest.raises(ValueError, match="'Frog', 'frog' differ only in case"):
        read("csv", table("label", "frog", "owl;Frog", "none"), **MULTILABEL)


def test_a_marked_column_that_is_not_chosen_is_no_feature(read):
    data = read("csv", table("target:a,target:b", "1,6", "2,-0.25", "3,1e9"), label_column="target:b")
    assert_holds(data, "regression", TARGETS, ["b"])


@pytest.mark.parametrize("name", ["a.npz", "a.csv", "a.tsv", "a.parquet", "a.shards"])
@pytest.mark.parametrize(
    ("task", "labels", "names"),
    [
        ("multilabel", MATRIX, ["=owl", "class"]),
        ("multilabel", [[0], [0], [0]], ["s"]),
        ("regression", [0.1 + 0.2, 1.0, -1e-300], ["a: b, c"]),
        ("regression", MATRIX, ["0", "bag"]),
    ],
)
def test_each_task_reads_back_without_options(tmp_path, name, task, labels, names):
    wgi.write(wgi.Dataset(BAGS, labels, task=task, label_names=names), tmp_path / name)
    assert_holds(wgi.read(tmp_path / name), task, labels, names)
    wgi.convert(tmp_path / name, tmp_path / "again.shards")
    assert_holds(wgi.read(tmp_path / "again.shards"), task, labels, names)


@pytest.mark.parametrize(
    ("task", "version", "array"), [("classification", 1, "labels"), ("regression", 2, "targets")]
)
def test_no_reader_of_classes_alone_takes_targets_for_classes(tmp_path, task, version, array):
    for name in ("a.shards", "a.npz"):
        wgi.write(wgi.Dataset(BAGS, [1, 2, 1], task=task), tmp_path / name)
        assert wgi.read(tmp_path / name).task == task
    assert json.loads((tmp_path / "a.shards/manifest.json").read_text())["version"] == version
    with np.load(tmp_path / "a.npz") as saved:
        assert {"labels", "targets"} & set(saved) == {array}


def test_a_dataset_checks_its_labels_and_describes_them():
    facts = describe(wgi.Dataset(BAGS, MATRIX, label_names=["a", "b"]).subset([0, 1]))
    assert (facts["task"], facts["label_sizes"], facts["classes"]) == ("multilabel", {"a": 2, "b": 1}, 0)
    facts = describe(wgi.Dataset(BAGS, [1, 1, 4], **REGRESSION))
    assert facts["targets"] == {"target": {"min": 1, "mean": 2, "max": 4, "std": 2**0.5}}
    with pytest.raises(ValueError, match="bag 1, in column 0, is missing"):
        wgi.Dataset(BAGS, [[1, 2], [np.nan, 3], [4, 5]], **REGRESSION)
    with pytest.raises(ValueError, match=r"bag 1 of data is missing"):
        wgi.Dataset(BAGS, [1, np.nan, 4], **REGRESSION).require_labels()


OWLS = {"owl": 12, "frog": 11, "wind": 9}


@pytest.mark.parametrize(
    ("name", "options", "figures", "totals"),
    [
        ("faults/files/tags.arff", {}, (24, 110, 3, 158.5), OWLS),
        ("faults/files/tags_counted.csv", {"label_column": list(OWLS)}, (24, 110, 3, 158.5), OWLS),
        (
            "faults/files/tags_frames.csv",
            {"labels": "tags_joined.csv"},
            (24, 110, 3, 158.5),
            OWLS | {"none": 4},
        ),
        ("faults/files/potency.ts", {}, (30, 144, 2, 1689), {"target": 174.375}),
        ("faults/files/potency.csv", REGRESSION, (30, 144, 2, 1689), {"target": 174.375}),
        ("formats/CardanoSentiment_TRAIN.ts", {}, (74, 1776, 2, 29981560.664507), {"target": 10.6251}),
        ("formats/CardanoSentiment_TEST.ts", {}, (33, 792, 2, 15562058.706519), {"target": 8.9125}),
    ],
)
def test_files_read_to_their_known_figures(shared, name, options, figures, totals):
    if "labels" in options:
        options = {"labels": (shared / name).with_name(options["labels"]), **MULTILABEL}
    data = wgi.read(shared / name, **options)
    bags = data.bags
    sums = data.labels.reshape(len(data.bags), -1).sum(axis=0)
    assert (len(bags), bags.n_instances, bags.n_features, bags.instances.sum()) == pytest.approx(
        figures, abs=1e-6
    )
    assert dict(zip(data.label_names, sums, strict=True)) == pytest.approx(totals)


def test_the_birds_have_nineteen_labels(shared):
    data = wgi.read(shared / "formats/miml_birds.arff")
    assert (data.task, data.labels.shape, data.labels.sum()) == ("multilabel", (257, 19), 531)
    assert data.bags.instances.shape == (2062, 38)
    assert data.bags.instances.sum() == pytest.approx(4430892.350812, abs=1e-6)
