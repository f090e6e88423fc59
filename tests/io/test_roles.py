"""A column's role is decided alike in every format, and nothing that gives the label away is a feature."""

import numpy as np
import pandas as pd
import pytest

import wgi
from wgi.cli import run
from wgi.io.options import Options
from wgi.io.reading import read_with

pytestmark = pytest.mark.filterwarnings("error")

N = 40
BAG = np.arange(N)
Y = BAG // 20
PEOPLE = BAG // 4


def by_bag(n=N, **columns):
    return pd.DataFrame({"bag": [f"b{i}" for i in range(n)], "label": np.arange(n) * 2 // n} | columns)


def table(n=N, **columns):
    """Noise in bags of three, sorted by class, beside `columns` with a value a bag."""
    rows = by_bag(n, **columns).loc[np.repeat(range(n), 3)].reset_index(drop=True)
    noise = np.random.default_rng(0).standard_normal((2, 3 * n))
    return rows.assign(f=noise[0], g=noise[1])


def as_arff(frame):
    kinds = ["real" if dtype.kind in "if" else "string" for dtype in frame.dtypes]
    attributes = "".join(f"@attribute '{name}' {kind}\n" for name, kind in zip(frame, kinds, strict=True))
    return attributes + "@data\n" + frame.to_csv(index=False, header=False)


@pytest.fixture(params=["frame", "csv", "parquet", "xlsx", "arff", "shards", "npz", "labels"])
def read_each_way(request, tmp_path):
    """Reads `table(**columns)` from each kind of source, through `convert`, or with a second table."""
    way = request.param

    def read(columns, **options):
        frame = table(**columns)
        if way == "frame":
            return wgi.read(frame, **options)
        if way == "labels":
            return wgi.read(frame[["bag", "f", "g"]], labels=by_bag(**columns), **options)
        path = tmp_path / f"a.{way}"
        if way == "arff":
            path.write_text(as_arff(frame))
        elif way in ("shards", "npz"):
            frame.to_csv(tmp_path / "a.csv", index=False)
            wgi.convert(tmp_path / "a.csv", path, **options)
            return wgi.read(path)
        else:
            getattr(frame, {"xlsx": "to_excel"}.get(way, f"to_{way}"))(path, index=False)
        return wgi.read(path, **options)

    return read


def test_a_persons_column_is_the_group(read_each_way):
    data = read_each_way({"subject_id": PEOPLE, "site_id": BAG % 3, "label_id": Y + 1, "fold": BAG % 5})
    assert (data.groups.astype(int).tolist(), data.feature_names) == (PEOPLE.tolist(), ["f", "g"])


def test_a_dropped_person_is_still_the_group_unless_there_are_to_be_none(read_each_way):
    data = read_each_way({"subject_id": PEOPLE}, drop_columns="subject_id")
    assert (data.groups.astype(int).tolist(), data.carried) == (PEOPLE.tolist(), None)
    assert read_each_way({"subject_id": PEOPLE}, group_column="none").groups is None


def test_a_person_that_is_set_aside_gives_groups_only_for_want_of_others():
    assert wgi.read(table(mrn=PEOPLE), carry_columns="mrn").groups.tolist() == PEOPLE.tolist()
    assert len(set(wgi.read(table(mrn=PEOPLE, subject=BAG % 7), drop_columns="mrn").groups)) == 7
    assert wgi.read(table().assign(speaker=[1, 2, 1] * N), drop_columns="speaker").groups is None


@pytest.mark.parametrize("options", [[], ["--drop-column", "subject_id"]])
def test_a_file_of_one_person_is_tested_on_another_but_not_on_the_same(tmp_path, capsys, options):
    table(8, subject_id="ann").to_csv(tmp_path / "train.csv", index=False)
    for person, status in (("bo", 0), ("ann", 2)):
        table(8, subject_id=person).assign(g=1.5).to_csv(tmp_path / "test.csv", index=False)
        files = [str(tmp_path / "train.csv"), "--test", str(tmp_path / "test.csv")]
        assert run(["evaluate", *files, "-m", "mean", *options]) == status
    assert "1 group in both train and test" in capsys.readouterr().err


def test_another_repeating_id_stops_until_a_flag_settles_it(read_each_way):
    with pytest.raises(ValueError, match=r"'eye_id'.* repeats .*--group-column.*--drop-column"):
        read_each_way({"eye_id": PEOPLE})
    assert read_each_way({"eye_id": PEOPLE}, drop_columns="eye_id").groups is None
    assert len(set(read_each_way({"eye_id": PEOPLE}, group_column="eye_id").groups)) == 10


@pytest.mark.parametrize(
    "name",
    ["subj", "pid", "MRN", "PTID", "USUBJID", "Donor", "participant ID", "animalID", "bcr_patient_barcode"],
)
def test_a_person_has_many_names_and_need_not_repeat(name):
    for people in (PEOPLE, BAG):
        assert wgi.read(table(**{name: people})).groups.tolist() == people.tolist()


def test_text_of_an_unusual_name_may_be_the_groups():
    with pytest.raises(ValueError, match=r"'who'.* not a number.*--drop-column.*--group-column"):
        wgi.read(table(who=[f"N{i}" for i in PEOPLE]))


def test_of_nested_people_the_wider_is_the_group():
    assert wgi.read(table(user=1, case_id=BAG // 2, mrn=PEOPLE)).groups.tolist() == PEOPLE.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"slide_id": BAG, "study_id": 7},
        {"species_id": Y + 3},
        {"subject_id": 1},
        {"patient_id": ""},
        {"cell_type_id": BAG % 3},
    ],
)
def test_ids_that_hold_no_bags_together_are_carried(columns):
    data = wgi.read(table(**columns))
    assert (data.groups, data.feature_names, list(data.carried)) == (None, ["f", "g"], list(columns))


def test_bags_that_are_people_need_no_groups():
    assert wgi.read(table(site_id=BAG % 3).rename(columns={"bag": "patient"})).groups is None


@pytest.mark.parametrize(
    ("columns", "message", "options", "n_groups"),
    [
        ({"patient": [f"{'Pp'[i % 2]}{i // 4}" for i in BAG]}, "'P0', 'p0'", {"group_column": "patient"}, 10),
        ({"group": [f"{i // 4:0{1 + i % 2}}" for i in BAG]}, "'0', '00'", {"group_column": "group"}, 10),
        ({"mrn": PEOPLE, "group": BAG % 2}, "from column 'group'.*'mrn'", {"group_column": "mrn"}, 10),
        ({"mrn": PEOPLE, "subject": BAG % 7}, "'subject'.*'mrn'", {"group_column": "subject"}, 7),
        ({"mrn": np.where(BAG < 8, np.nan, PEOPLE)}, "'mrn'.* blank for 8", {"group_column": "none"}, 0),
        ({"mrn": np.where(BAG < 8, "[Not Available]", "p")}, "blank for 8", {"group_column": "none"}, 0),
    ],
)
def test_doubtful_groups_stop_until_a_flag_settles_them(columns, message, options, n_groups):
    for source, second in ((table(**columns), {}), (table()[["bag", "f"]], {"labels": by_bag(**columns)})):
        with pytest.raises(ValueError, match=f"{message}.*--group-column"):
            wgi.read(source, **second)
        groups = wgi.read(source, **second, **options).groups
        assert (0 if groups is None else len(set(groups))) == n_groups


@pytest.mark.parametrize("labels", [BAG % 2, Y])
def test_recordings_that_are_numbered_within_each_subject_are_not_merged(tmp_path, labels):
    frame = table(subject_id=PEOPLE, recording=BAG % 4, label=labels).drop(columns="bag")
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match=r"'subject_id'.*both.*--bag-column"):
        wgi.read(path)
    both = ["--bag-column", "subject_id", "--bag-column", "recording"]
    assert run(["convert", str(path), str(tmp_path / "a.npz"), *both]) == 0
    data = wgi.read(tmp_path / "a.npz")
    assert (data.ids[5], data.labels.astype(int).tolist()) == ("1/1", labels.tolist())
    assert data.groups.astype(int).tolist() == PEOPLE.tolist()


def test_recordings_that_are_numbered_within_each_session_are_not_merged_either():
    frame = table(session_id=PEOPLE, bag=BAG % 4, label=BAG % 2)
    with pytest.raises(ValueError, match=r"several runs.*'session_id'.*--bag-column.*--carry-column"):
        wgi.read(frame)
    assert len(wgi.read(frame, bag_column=["session_id", "bag"]).bags) == N
    assert len(wgi.read(frame, carry_columns="session_id").bags) == 4
    assert len(wgi.read(frame.sort_values("bag", kind="stable")).bags) == 4


def test_an_id_of_any_name_in_a_second_table_shows_by_its_values(tmp_path):
    for bag, rows in table().groupby("bag"):
        np.save(tmp_path / bag, rows[["f", "g"]])
    clinic = by_bag(age=30 + BAG * 7 % 23, stage=PEOPLE // 2, ward=[chr(97 + i) for i in PEOPLE])
    assert wgi.read(tmp_path, labels=clinic).groups is None
    clinic["who"] = [f"N{i}" for i in PEOPLE]
    with pytest.raises(ValueError, match=r"'who'.* repeats .*--group-column.*--drop-column"):
        wgi.read(tmp_path, labels=clinic)
    assert wgi.read(tmp_path, labels=clinic, drop_columns="who").groups is None


def test_the_groups_may_be_any_column_of_a_folders_files(tmp_path):
    for bag, rows in table(4, site=[7, 7, 8, 8]).groupby("bag"):
        rows[["site", "f"]].to_csv(tmp_path / f"{bag}.csv", index=False)
    data = wgi.read(tmp_path, labels=by_bag(4), group_column="site")
    assert (data.groups.tolist(), data.feature_names) == (["7", "7", "8", "8"], ["f"])


def test_a_row_that_was_made_a_comment_is_not_read_as_a_bag(tmp_path):
    (path := tmp_path / "a.csv").write_text("bag,label,f\na,x,1\n#a,x,2\nb,y,3\n")
    with pytest.raises(ValueError, match=r"'#a'.*--bag-column"):
        wgi.read(path)
    assert wgi.read(path, bag_column="bag").ids.tolist() == ["a", "#a", "b"]


def test_a_missing_target_can_be_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("bag,target:m,f\na,NA,1\nb,-99,2\nc,0.5,3\n")
    with pytest.warns(UserWarning, match="no label for 2 bags"):
        assert wgi.read(path, missing_labels=["NA", "-99"]).labelled.tolist() == [False, False, True]


def test_a_bag_may_mix_speakers_if_the_user_says_so():
    frame = table().assign(speaker=["ann", "bo", "ann"] * N)
    with pytest.raises(ValueError, match=r"'ann', 'bo' in column 'speaker'.*--carry-column"):
        wgi.read(frame)
    assert wgi.read(frame, carry_columns="speaker").carried["speaker"][:2].tolist() == ["ann", "bo"]


def test_an_id_that_numbers_the_rows_is_not_taken_for_the_bag():
    frame = table().rename(columns={"bag": "slide_id"})
    for ids in (frame.index, frame.index % 3 + 3 * frame["label"]):
        with pytest.raises(ValueError, match=r"'slide_id'.*--bag-column"):
            wgi.read(frame.assign(id=ids))
        data = wgi.read(frame.assign(id=ids), bag_column="slide_id")
        assert (len(data.bags), data.feature_names) == (N, ["f", "g"])


ASIDE = [
    "index",
    "level_0",
    "timestamp",
    "frameTime",
    "time_ms",
    "t",
    "instance_id",
    "patchIndex",
    "cv_fold",
    "class_id",
    "true_label",
]
MEASURED = [
    "refractive_index",
    "fold_change",
    "reaction_time",
    "lipid",
    "valid",
    "patient_age",
    "class_size",
    "T2",
    "grid",
]


def test_counters_clocks_and_names_of_labels_are_carried_and_measurements_are_not(tmp_path):
    frame = table()
    frame = frame.assign(**dict.fromkeys(ASIDE, frame.index), **dict.fromkeys(MEASURED, frame["f"]))
    frame.to_csv(tmp_path / "a.csv", index=False)
    data = wgi.read(tmp_path / "a.csv")
    assert (list(data.carried), data.feature_names) == (ASIDE, ["f", "g", *MEASURED])
    assert data.carried["timestamp"].tolist() == frame.index.tolist()


def test_a_common_word_is_judged_by_its_values():
    frame = table()
    measured = {"y": frame["f"], "t": frame["g"], "index": frame["f"], "donor": [0, 1, 0] * N}
    assert wgi.read(frame.assign(**measured)).feature_names == ["f", "g", *measured]
    assert wgi.read(table(y=Y, **{"target:score": Y + 0.5})).feature_names == ["f", "g"]


def test_a_feature_of_any_name_can_be_asked_for_and_stays_one_when_written(tmp_path):
    frame = table(subject_id=PEOPLE % 3).assign(time=lambda rows: rows["f"])
    names = ["subject_id", "f", "g", "time"]
    wgi.convert(frame, tmp_path / "a.csv", feature_columns=["subject_id", "time"])
    assert wgi.read(tmp_path / "a.csv").feature_names == names
    assert read_with(frame, Options(model_features=frozenset(names))).feature_names == names
    with pytest.raises(ValueError, match=r"no column is left.*'time'.*--feature-column"):
        wgi.read(frame[["bag", "time"]])


VALUES = np.random.default_rng(1).standard_normal(N)
REGRESSION = {"task": "regression"}


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (table(other=1 - Y), {}),
        (table(other=2 * Y + BAG % 2), {}),
        (table(other=Y + VALUES / 10), {}),
        (table(other=[5, 1, 3] * 13 + [5], label=BAG % 3), {}),
        (table(other=BAG % 3 == 1, label=BAG % 3), {}),
        (table(100, other=np.arange(100) < 5, label=np.arange(100) < 5), {}),
        (table(100, other=np.arange(100) < 49), {}),
        (table().assign(other=np.arange(3 * N) ** 1.1), {}),
        (table(other=(10**-VALUES).round(2), label=VALUES), REGRESSION),
        (table(other=VALUES > 0, label=VALUES), REGRESSION),
        (table(other=Y, owl=BAG % 2), {"label_column": ["owl", "label"]}),
    ],
)
def test_a_feature_that_tells_the_label_stops_until_a_flag_settles_it(tmp_path, frame, options):
    with pytest.raises(ValueError, match=r"feature 'other' alone.*--drop-column.*--feature-column"):
        wgi.convert(frame, tmp_path / "a.shards", **options)
    assert not list(tmp_path.iterdir())
    assert wgi.read(frame, drop_columns="other", **options).feature_names == ["f", "g"]
    assert "other" in wgi.read(frame, feature_columns="other", **options).feature_names
    assert "other" in read_with(frame, Options(**options, model_features=frozenset())).feature_names


def test_a_feature_without_a_name_is_named_by_its_position(tmp_path):
    table(other=Y).to_csv(tmp_path / "a.csv", index=False, header=False)
    with pytest.raises(ValueError, match="feature '2' alone"):
        wgi.read(tmp_path / "a.csv", bag_column=0, label_column=1)
    wgi.convert(tmp_path / "a.csv", tmp_path / "a.npz", bag_column=0, label_column=1, feature_columns=-3)
    with pytest.raises(ValueError, match=r"feature '0' alone.*Remove it"):
        wgi.read(tmp_path / "a.npz")
    assert wgi.read(tmp_path / "a.npz", feature_columns=[0]).bags.n_features == 3


@pytest.mark.parametrize("n", [4, 10, 14, 40, 200])
def test_age_and_sex_pass_also_where_they_matter_or_few_bags_agree(rng, n):
    ill = np.arange(n) * 2 // n
    age = rng.normal(50 + 15 * ill, 10).round()
    sex = ill if n < 16 else rng.random(n) < 0.2 + 0.6 * ill
    assert wgi.read(table(n, age=age, sex=sex)).feature_names == ["age", "sex", "f", "g"]
    assert wgi.read(table(n, age=age, label=age + rng.normal(0, 5, n)), **REGRESSION).bags.n_features == 3


def test_a_patients_many_bags_are_no_more_evidence_than_one():
    assert wgi.read(table(patient=PEOPLE, age=30 + 7 * PEOPLE % 11, sex=Y)).bags.n_features == 4


@pytest.mark.parametrize("spellings", [("0", "0.0"), ("1", "+1e0"), ("caf\u00e9", "cafe\u0301")])
def test_equal_numbers_and_unicode_forms_are_one_class(tmp_path, spellings):
    labels = np.where(Y, "9", np.array(spellings)[1 - BAG % 2])
    frame = table(label=labels)
    frame.loc[1, "label"] = spellings[0]
    np.savez(tmp_path / "a.npz", X=frame[["f"]], lengths=[3] * N, y=labels)
    for source in (frame, tmp_path / "a.npz"):
        assert wgi.read(source).labels.tolist() == [spellings[0]] * 20 + ["9"] * 20


@pytest.mark.parametrize("doubtful", ["NA", "?", "[Not Available]", "Ill", "ill.", "ill;well"])
def test_a_doubtful_class_stops_until_a_flag_settles_it(doubtful):
    frame = table(label=[doubtful] + ["ill"] * 19 + ["well"] * 20)
    with pytest.raises(ValueError, match="--task"):
        wgi.read(frame)
    assert wgi.read(frame, task="classification").labels[0] == doubtful
    with pytest.warns(UserWarning, match="no label for 1 bag"):
        assert wgi.read(frame, missing_labels=doubtful).labels[:2].tolist() == [None, "ill"]


def test_codes_that_are_equal_as_fractions_are_not_merged():
    codes = np.array(["1.1", "1.9", "1.10"])[BAG % 3]
    with pytest.raises(ValueError, match=r"'1.1' and '1.10'.*--task"):
        wgi.read(table(label=codes))
    assert wgi.read(table(label=codes), task="classification").labels.tolist() == codes.tolist()


def test_classes_may_share_a_part_of_their_names():
    names = np.array(["carcinoma, NOS", "adenoma, NOS", "none", "unknown"])
    assert wgi.read(table(label=names[BAG % 4])).labels[:4].tolist() == names.tolist()
