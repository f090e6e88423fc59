"""A command replaces its own output, and nothing else without --force."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import wgi

TABLE = b"bag,label,x0\na,1,0.5\n"
EVALUATE = "evaluate data.npz -m mean-var --folds 2 --out"


@pytest.fixture
def cli(cli):
    wgi.write(wgi.datasets.make_bags(12, n_features=2, bag_size=3), "data.npz")
    cli("fit data.npz -m mean -o model")
    return cli


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "name", "content"),
    [
        ("fit data.npz -m mean -o", "mine.csv", TABLE),
        ("predict model data.npz -o", "mine.csv", TABLE),
        ("predict model data.npz -o", "mine.csv", b"bag,prediction,my remarks\n"),
        ("predict model data.npz --json -o", "mine.json", b'[\n{"bag": 1, "label": 2}\n]'),
        ("explain model data.npz -o", "mine.csv", b"bag,instance,weight,height\n"),
        ("explain model data.npz --json -o", "mine.json", b"{}"),
        ("explain model data.npz --bag 0 --plot", "mine.png", b"\x89PNG"),
        ("explain model data.npz --bag 0 --plot", "mine.pdf", b"%PDF"),
        ("explain model data.npz --bag 0 --plot", "mine.svg", b"<svg/>"),
        ("convert data.npz", "mine.csv", TABLE),
        ("convert data.npz", "mine.tsv", b"my notes"),
        ("convert data.npz", "mine.npz", b"PK"),
    ],
)
def test_a_users_file_needs_force_and_a_commands_own_does_not(cli, line, name, content):
    Path(name).write_bytes(content)
    before = contents()
    refused = cli(f"{line} {name}")
    assert (refused.status, refused.out) == (2, "") and name in refused.err and "--force" in refused.err
    assert contents() == before
    assert cli(f"{line} {name} --force").status == 0 and Path(name).read_bytes() != content
    assert cli(f"{line} {name}").status == 0


def test_one_commands_output_is_not_anothers(cli):
    cli("predict model data.npz -o p.csv")
    shutil.copy("data.npz", "other.npz")
    for line in ("explain model data.npz -o p.csv", "fit data.npz -o p.csv", "convert data.npz other.npz"):
        assert "--force" in cli(line).err


def test_the_refusal_comes_before_the_data_are_read(cli):
    Path("summary.md").write_text("mine")
    for line in ("fit absent.csv -o data.npz", "convert absent.csv data.npz", "evaluate absent.csv --out ."):
        assert "--force" in cli(line).err


def test_a_read_only_file_needs_force_and_an_input_is_never_replaced(cli):
    Path("model").chmod(0o444)
    assert "model is read-only" in cli("fit data.npz -m mean -o model").err
    assert cli("fit data.npz -m mean -o model --force").status == 0
    for line in ("predict model data.npz -o model", "convert data.npz data.npz"):
        assert "overwrite the input" in cli(f"{line} --force").err


def test_a_users_files_among_shards_survive(cli):
    cli("convert synthetic s/")
    Path("s/notes").mkdir()
    Path("s/notes/a.txt").write_text("mine")
    assert "would delete notes" in cli("convert data.npz s/").err
    assert cli("convert data.npz s/ --force").status == 0
    assert Path("s/notes/a.txt").read_text() == "mine" and len(wgi.read("s").bags) == 12
    assert "folder with other files" in cli("convert data.npz s/notes/ --force").err


def test_a_report_replaces_only_a_report(cli, without_pictures):
    Path("o").mkdir()
    Path("o/notes.txt").write_text("mine")
    Path("o/summary.md").write_text("| method | my own table |")
    assert "summary.md exists" in cli(f"{EVALUATE} o").err and not Path("o/folds.jsonl").exists()
    with pytest.raises(ValueError, match="--force"):
        wgi.compare("data.npz", out="o")
    assert cli(f"{EVALUATE} o --force").status == cli(f"{EVALUATE} o").status == 0
    Path("o/summary.md").write_text("My notes")
    before = contents()
    assert cli("report o").status == cli(f"{EVALUATE} o").status == 2 and contents() == before
    assert cli("report o --force").status == 0 and Path("o/notes.txt").read_text() == "mine"


def test_no_report_holds_an_absolute_path(cli, tmp_path, without_pictures):
    rows = [f"{bag},{bag % 2},p{bag // 2}" for bag in range(12)]
    Path("labels.csv").write_text("\n".join(["bag,label,patient", *rows]))
    wgi.write(wgi.Dataset(wgi.read("data.npz").bags, ids=np.arange(12)), "bare.npz")
    Path("mine.py").write_text("import wgi\ndef method():\n    return wgi.make_method('mean')")
    line = f"evaluate {tmp_path}/bare.npz --labels {tmp_path}/labels.csv -m {tmp_path}/mine.py:method"
    assert "\nmine.py:method" in cli(f"{line} --folds 2 --out o").out
    assert "labels.csv" in Path("o/summary.md").read_text("utf-8")
    assert not [path for path in Path("o").iterdir() if tmp_path.parent.name.encode() in path.read_bytes()]
