import codecs
import datetime
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

import wgi
from wgi.io.options import Options
from wgi.io.reading import read_with

CLEAN = "bag,label,pitch,energy\n007,a0,1.5,-2\n7,b,3.25,4\n007,a0,5,6e-1\n"


@pytest.fixture(params=[1 << 23, 1], ids=["one chunk", "a chunk a line"])
def read_text(request, tmp_path):
    def read(text, name="data.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_with(tmp_path / name, Options(**options, chunk_bytes=request.param))

    return read


def assert_clean(data):
    assert [bag.tolist() for bag in data.bags] == [[[1.5, -2], [5, 0.6]], [[3.25, 4]]]
    assert data.ids.tolist() == ["007", "7"]
    assert data.labels.tolist() == ["a0", "b"]
    assert data.feature_names == ["pitch", "energy"]


def clean_frame():
    columns = {"bag": ["007", "7", "007"], "label": ["a0", "b", "a0"]}
    return pd.DataFrame(columns | {"pitch": [1.5, 3.25, 5], "energy": [-2, 4, 0.6]})


UNTIDY = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("3.25", '"3,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.split()),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "no last line end": CLEAN.strip(),
    "long preamble": "".join(f"Setting {number}: on\n" for number in range(8)) + CLEAN,
    "title with numbers": "Report,2024,3,1\n" + CLEAN,
    "title": "Results, 2024\n\n" + CLEAN,
    "padded title": "Results,,,\nFile,a.wav,,\n" + CLEAN,
    "title as wide as the table": "Pitch, energy, and so on, by clip\n" + CLEAN,
    "index": clean_frame().to_csv(),
    "index twice": clean_frame().reset_index(names="Unnamed: 0").to_csv(),
    "synonyms": CLEAN.replace("bag,label", "Bag ID,CLASS"),
    "label y": CLEAN.replace("label", "y"),
}


@pytest.mark.parametrize("text", UNTIDY.values(), ids=UNTIDY)
def test_untidy_text_gives_the_clean_result(read_text, text):
    assert_clean(read_text(text))


FAULTS = [
    (CLEAN + "c,b,1\n", "line 5 has 3 cells"),
    (CLEAN + "c,b,1,2,3\n", "line 5 has 5 cells"),
    (CLEAN.replace("-2", "-2,9"), "line 2 has 5 cells"),
    (CLEAN.replace(",energy", ""), "line 2 has 4 cells, but the table has 3"),
    (CLEAN + "\n\nc,b,,2\n", "line 7, column 'pitch': the value is missing"),
    (CLEAN + "c,b,?,2\n", "line 5, column 'pitch': the value is missing"),
    (CLEAN + "c,b,1,nan\n", "line 5, column 'energy': the value is missing"),
    (CLEAN + "c,b,1,1e999\n", "line 5, column 'energy'.*not finite"),
    (CLEAN + "c,b,1_000,2\n", "line 5.*not a number"),
    (CLEAN + 'c,b,"1,000.5",2\n', "line 5.*thousands"),
    (CLEAN + "c,b,2024-01-02,2\n", "line 5.*not a number"),
    (CLEAN + '"c\nd",b,1,2\ne,b,x,2\n', "line 7, column 'pitch'"),
    (CLEAN + "7,a,1,2\n", "line 5.*bag '7' has two labels, 'b' and 'a'"),
    (CLEAN.replace("\n", "\n\n") + "7,a,1,2\n", "line 9.*two labels"),
    (CLEAN + "c,b,0x10,2\n", "line 5.*not a number"),
    ('bag,f,label\na,1,x\nb,2,"y', "line 3.*never closed"),
    (CLEAN + " ,b,1,2\n", "line 5.*bag id is missing"),
    (CLEAN + "c,,1,2\n", "line 5.*label is missing"),
    (CLEAN + "c,b,1\0 2,2\n", "line 5.*NUL"),
    (CLEAN + CLEAN, "line 5.*not a number"),
    ("bag,label,0,1\na,b,.5,2\n" * 2, "line 3 repeats the header"),
    ('bag,f,label\na,1,x\nb,2,"y\nc,3,z\n', "line 3.*never closed"),
    ("bag,f,on\na,1,True\na,2,False\n", "line 2, column 'on'.*--drop-column"),
    ("bag;f\na;1.234\nb;12\n", "'1.234'.*--decimal"),
    ("bag;f\na;0,5\nb;1.234\n", "line 3.*thousands"),
    ("bag,f,f\na,1,2\n", "both called 'f'"),
    ("bag,f,,g\na,1,2,3\n", "column 2.*no name"),
    ("bag,label,class,f\na,b,c,1\n", "'label' and column 'class'.*--label-column"),
    ("bag,split,f\na,train,1\nb,later,1\n", "line 3.*'later'"),
    ("bag,split,f\na,train,1\na,test,1\n", "bag 'a' has two splits"),
    ("bag,group,f\na,g,1\na,h,1\n", "bag 'a' has two groups"),
    ("thing,f\na,1\n", "'thing'.*--bag-column"),
    ("1,1,0.5\n0,2,0.7\n", "no header.*--bag-column.*--label-column"),
    ("bag,label\na,b\n", "no column is left"),
    ("bag,label,f\n", "no rows"),
    ("\n", "empty"),
    (CLEAN.replace("b,3", "é,3").encode("cp1252"), "line 3.*--encoding"),
    ((CLEAN + ("c" * 400 + ",b,1,2\n") * 60 + "é,b,1,2\n").encode("cp1252"), "line 65.*--encoding"),
    ((CLEAN + "7,a,1,2\n").replace("\n", "\r"), "line 5.*two labels"),
    (CLEAN.encode("utf-16"), "line 1.*--encoding"),
    (CLEAN.encode("utf-16-le"), "line 1.*--encoding"),
]


@pytest.mark.parametrize(("text", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_names_the_file_and_the_place(read_text, text, message):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        read_text(text)


def test_a_short_header_is_not_skipped_as_a_title(read_text):
    with pytest.raises(ValueError, match="line 2 has 4 cells"):
        read_text(CLEAN.replace(",energy", ""), header=True, bag_column=0)


def test_a_short_row_is_noticed_when_the_last_column_is_dropped(read_text):
    with pytest.raises(ValueError, match="line 3 has 3 cells"):
        read_text("bag,f,g,time\na,1,2,3\na,1,3\na,1,2,3\n", drop_columns=["time"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_when_named(read_text, encoding):
    assert read_text("bag,label,f\na,é,1\n".encode(encoding), encoding=encoding).labels.tolist() == ["é"]


def test_the_decimal_option_settles_an_ambiguous_number(read_text):
    assert read_text("bag;f\na;1.234\n", decimal=".").bags[0].tolist() == [[1.234]]


@pytest.mark.parametrize("columns", [("Who", "What"), ("who", "WHAT"), (0, 1), ("0", "-3")])
def test_columns_are_given_by_name_or_position(read_text, columns):
    text = CLEAN.replace("bag,label", "Who,What")
    data = read_text(text, name="My Data.CSV", bag_column=columns[0], label_column=columns[1])
    assert_clean(data)
    assert (data.name, data.roles["bag"]) == ("My Data", "column 'Who'")


def test_a_name_wins_over_a_position(read_text):
    data = read_text("f,0\n1.5,a\n2.5,b\n", bag_column="0")
    assert data.ids.tolist() == ["a", "b"]


def test_roles_say_what_was_understood(read_text):
    data = read_text("Trial\n;Molecule;Class;t;f\n0;a;b;1;0,5\n", drop_columns="t")
    assert data.roles == {
        "format": "CSV, separator ';', decimal comma",
        "bag": "column 'Molecule'",
        "label": "column 'Class'",
        "dropped": "column 0 (from 0), column 't'",
        "skipped": "1 title line",
    }


def test_splits_are_normalised_and_y_beside_x_is_a_feature(read_text):
    data = read_text(
        "bag,part,who,x,y\na,Training,s,1,2\nb,TEST,t,3,4\n", split_column="part", group_column=2
    )
    assert (data.split.tolist(), data.groups.tolist()) == (["train", "test"], ["s", "t"])
    assert (data.labels, data.feature_names) == (None, ["x", "y"])


@pytest.mark.parametrize("top", ["", "Musk\n", "0,1,2,3\n"])
def test_no_row_of_a_headerless_table_is_taken_for_a_header(read_text, top):
    data = read_text(top + "bag,1,0.5,2\ncoat,2,3,4\nbag,1,5,6\n", label_column=0, bag_column=1)
    assert [bag.tolist() for bag in data.bags] == [[[0.5, 2], [5, 6]], [[3, 4]]]
    assert (data.labels.tolist(), data.feature_names) == (["bag", "coat"], None)


@pytest.mark.parametrize("first", ["1,1,NA", "1,1,", "1,1", "1,1,x"])
def test_a_damaged_first_row_is_not_skipped(read_text, first):
    with pytest.raises(ValueError, match="line 1"):
        read_text(first + "\n1,1,2\n0,2,3\n", label_column=0, bag_column=1)


def test_a_header_of_numbers_is_asked_about(read_text):
    text = "Who,What,400,410,420\na,b,3,1,2\nc,d,3,2,1\n"
    with pytest.raises(ValueError, match=r"line 1.*--header"):
        read_text(text, bag_column=0, label_column=1)
    assert read_text(text, bag_column=0, label_column=1, header=True).feature_names == ["400", "410", "420"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sheet": "a"}, "--sheet.*does not apply"),
        ({"features_first": True}, "--features-first.*does not apply"),
        ({"label_column": "kind"}, "--label-column.*'kind'"),
        ({"drop_columns": [9]}, "--drop-column.*9"),
        ({"bag_column": 0, "label_column": "bag"}, "both"),
        ({"encoding": "klingon"}, "--encoding"),
        ({"separator": "::"}, "--separator"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(tmp_path, options, message):
    (tmp_path / "data.csv").write_text(CLEAN)
    with pytest.raises(ValueError, match=message):
        wgi.read(tmp_path / "data.csv", **options)


def test_shuffled_rows_group_as_pandas_groups_them(tmp_path, rng):
    frame = pd.DataFrame(rng.standard_normal((1000, 3)), columns=list("abc"))
    frame["bag"] = rng.integers(70, size=1000)
    frame["label"] = frame["bag"] % 3
    frame.to_csv(tmp_path / "data.csv", index=False)
    for source in (frame, tmp_path / "data.csv"):
        data = read_with(source, Options(chunk_bytes=5000))
        expected = list(frame.groupby("bag", sort=False))
        assert data.ids.astype(int).tolist() == [bag for bag, _ in expected]
        assert data.labels.astype(int).tolist() == [bag % 3 for bag, _ in expected]
        assert all(map(np.array_equal, data.bags, (rows[list("abc")] for _, rows in expected)))


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("bag"),
        lambda frame: frame.set_axis([5, 3, 9]),
        lambda frame: frame.set_axis(pd.Index([5, 3, 9], name="time")),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"bag": "category", "label": "category"}),
    ],
)
def test_frames_and_parquet_give_the_clean_result(tmp_path, change):
    frame = change(clean_frame())
    frame.to_parquet(tmp_path / "data.parquet")
    assert_clean(wgi.read(frame))
    assert_clean(wgi.read(tmp_path / "data.parquet"))
    pd.testing.assert_frame_equal(frame, change(clean_frame()))


@pytest.mark.parametrize("kind", ["pandas", "pandas on Arrow", "Parquet", "polars", "polars arrays"])
def test_a_row_may_hold_a_whole_bag(tmp_path, kind):
    arrow = pytest.importorskip("pyarrow")
    cube = np.arange(24.0).reshape(2, 3, 4)
    tensors = arrow.table({"x": arrow.FixedShapeTensorArray.from_numpy_ndarray(cube), "label": [0, 1]})
    if kind == "pandas":
        source = pd.DataFrame({"x": list(cube), "input_ids": [[5, 6, 7]] * 2, "label": [0, 1]})
    elif kind == "pandas on Arrow":
        source = tensors.to_pandas(types_mapper=pd.ArrowDtype)
    elif kind == "Parquet":
        pytest.importorskip("pyarrow.parquet").write_table(tensors, source := tmp_path / "a.parquet")
    else:
        cells = cube.tolist() if kind == "polars" else cube
        source = pytest.importorskip("polars").DataFrame({"x": cells, "label": [0, 1]})
    data = wgi.read(source)
    assert ([bag.tolist() for bag in data.bags], data.labels.tolist()) == (cube.tolist(), [0, 1])


def test_polars_gives_the_clean_result():
    frame = pytest.importorskip("polars").from_pandas(clean_frame())
    assert_clean(wgi.read(frame))
    assert_clean(wgi.read(frame.drop("label"), labels=frame.select("bag", "label")))
    with pytest.raises(ValueError, match="not a LazyFrame"):
        wgi.read(frame.lazy())


def test_typed_sources_keep_their_types():
    data = wgi.read(pd.DataFrame({"bag": [7, 8], "label": [True, False], "on": [True, False]}))
    assert (data.ids.dtype.kind, data.labels.dtype.kind) == ("i", "b")
    assert data.bags.instances.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("pitch", [1, np.nan, 2], "row 1 .*'pitch'.*missing"),
        ("pitch", pd.array([1, None, 2], dtype="Int64"), "row 1 .*'pitch'.*missing"),
        ("pitch", pd.to_datetime(["2024-01-01"] * 3), "row 0 .*not a number"),
        ("pitch", pd.to_timedelta([1, 2, 3]), "row 0 .*not a number"),
        ("pitch", [[1], [2], [3]], "row 0 .*not a number"),
        ("label", ["a", None, "a"], "row 1 .*label is missing"),
        ("label", [[1], [2], [1]], "a list is no label"),
    ],
)
def test_a_typed_fault_names_the_row(tmp_path, column, values, message):
    frame = clean_frame().assign(**{column: values})
    frame.to_parquet(tmp_path / "data.parquet")
    for source in (frame, tmp_path / "data.parquet"):
        with pytest.raises(ValueError, match=message):
            wgi.read(source)


def workbook(path, **sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_excel_skips_titles_and_asks_which_sheet(tmp_path):
    rows = [["Trial 3"], [], *([None, *row] for row in [list(clean_frame()), *clean_frame().values.tolist()])]
    assert_clean(wgi.read(workbook(tmp_path / "one.XLSX", data=rows)))
    two = workbook(tmp_path / "two.xlsx", notes=[["hello"]], data=rows)
    with pytest.raises(ValueError, match=r"'notes', 'data'.*--sheet"):
        wgi.read(two)
    assert_clean(wgi.read(two, sheet="data"))
    assert_clean(wgi.read(two, sheet="2"))


@pytest.mark.parametrize("cell", [datetime.date(2024, 1, 2), None, "#DIV/0!", True])
def test_excel_names_the_row_as_excel_does(tmp_path, cell):
    path = workbook(tmp_path / "data.xlsx", data=[["bag", "f"], [1, 2], [], [1, 3], [1, cell]])
    with pytest.raises(ValueError, match="row 5, column 'f'"):
        wgi.read(path)


def test_a_zero_beyond_a_sheets_last_column_is_not_lost(tmp_path):
    path = workbook(tmp_path / "data.xlsx", data=[["bag", "f"], [1, 2], [1, 3, 0], [2, 4], [2, 5]])
    with pytest.raises(ValueError, match="row 3 has 3 cells, but the table has 2 columns"):
        wgi.read(path)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.parquet", "pyarrow.parquet", "parquet"), ("a.xlsx", "openpyxl", "excel")],
)
def test_a_missing_package_names_its_extra(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=f"`{extra}` extra"):
        wgi.read(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("bag,label\n7,b\n007,a0\n", {}),
        ("7,b\n007,a0\n", {}),
        ("Labels\nClass;Note;ID\nb;x;7\na0;y;007\n", {}),
        ("bag,kind\n7,b\n007,a0\n", {}),
        ("bag,age,kind\n7,1,b\n007,2,a0\n", {"label_column": "kind"}),
    ],
)
def test_labels_come_from_a_second_file(tmp_path, text, options):
    (tmp_path / "labels.csv").write_text(text)
    assert_clean(wgi.read(clean_frame().drop(columns="label"), labels=tmp_path / "labels.csv", **options))


def test_a_file_of_labels_may_give_the_groups(tmp_path):
    labels = pd.DataFrame({"bag": ["7", "007"], "label": [0, 1], "who": ["s", "t"]})
    data = wgi.read(clean_frame(), drop_columns=["label"], labels=labels, group_column="who")
    assert (data.labels.tolist(), data.groups.tolist()) == ([1, 0], ["t", "s"])


@pytest.mark.parametrize(
    ("rows", "dropped", "message"),
    [
        ("8,b\n", "label", "no id in column 'bag'.*'8'.*'007'.*--bag-column"),
        ("7,b\n007,a\n7,a\n", "label", "line 4.*two labels"),
        ("7,b\n007,a\n", "pitch", "so do the data"),
    ],
)
def test_a_file_of_labels_must_match_the_bags(tmp_path, rows, dropped, message):
    (tmp_path / "labels.csv").write_text("bag,label\n" + rows)
    with pytest.raises(ValueError, match=rf"labels\.csv: .*{message}"):
        wgi.read(clean_frame(), drop_columns=[dropped], labels=tmp_path / "labels.csv")


def test_an_existing_path_wins_over_a_built_in_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(wgi.read("synthetic").bags) == 200
    Path("synthetic").mkdir()
    np.save("synthetic/a.npy", np.ones((2, 2)))
    assert len(wgi.read("synthetic").bags) == 1
    with pytest.raises(FileNotFoundError, match=r"digit: .*digits"):
        wgi.read("digit")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["b", "#N/A", 1], "cell B3 holds the error #N/A"),
        (["#REF!", "y", 1], "cell A3 holds the error #REF!"),
        (["=A2", "=B2", "=C2"], "cell A3 holds a formula with no stored value"),
    ],
)
def test_an_excel_cell_without_a_value_is_named(tmp_path, row, message):
    path = workbook(tmp_path / "data.xlsx", data=[["bag", "label", "f"], ["a", "x", 2], row, ["c", "y", 3]])
    with pytest.raises(ValueError, match=message):
        wgi.read(path)


def test_excel_errors_matter_only_in_cells_that_are_used(tmp_path):
    rows = [["bag", "f", "note"], ["a", 2, "#N/A"], ["b", 3, "=B3"]]
    path = workbook(tmp_path / "data.xlsx", data=rows, other=[["#REF!", "=A1"]])
    assert wgi.read(path, sheet="data", drop_columns=["note"]).bags.instances.tolist() == [[2], [3]]


def test_ids_past_the_signed_integers_are_kept(tmp_path):
    pytest.importorskip("pyarrow")
    ids = [2**63 + 1, 2**63 + 2, 5, 6]
    frame = pd.DataFrame({"bag": np.array(ids, dtype=np.uint64), "f": 1.0})
    frame.to_parquet(tmp_path / "in.parquet")
    for name in ("out.parquet", "out.npz", "out.csv", "out.shards"):
        wgi.convert(tmp_path / "in.parquet", tmp_path / name)
        assert list(map(str, wgi.read(tmp_path / name).ids.tolist())) == list(map(str, ids))
    mixed = frame.assign(bag=pd.Series([*ids[:2], -5, 0.5], dtype=object))
    assert wgi.read(mixed).ids.tolist() == [*map(str, ids[:2]), "-5", "0.5"]


def test_a_parquet_range_index_may_be_the_bag(tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame({"f": [1.0, 2, 3]}, pd.RangeIndex(10, 16, 2, name="bag")).to_parquet(tmp_path / "a.parquet")
    data = read_with(tmp_path / "a.parquet", Options(chunk_bytes=16))
    assert (data.ids.tolist(), data.bags.instances.tolist()) == ([10, 12, 14], [[1], [2], [3]])
