import json

import pytest

from wgi.cli import run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("bag,owl,frog,f\na,1,0,1.5\na,1,0,2\nb,1,1,3\nc,0,0,4\n")

    def call(line):
        assert run(line.split()) == 0
        return capsys.readouterr()

    return call


def test_info_describes_several_labels_also_after_convert(cli):
    cli("convert a.csv a.shards --label-column owl --label-column frog")
    shown = cli("info a.shards").out
    assert "multilabel" in shown and "owl (2 bags), frog (1 bags)" in shown and "0 to 2 labels" in shown
    assert "classes" not in shown


def test_info_describes_targets(cli):
    line = "info a.csv --label-column frog --drop-column owl --task regression"
    assert "frog (0 to 1, mean 0.333333" in cli(line).out
    assert json.loads(cli(line + " --json").out)["targets"]["frog"]["mean"] == 1 / 3


@pytest.mark.parametrize(("task", "is_skipped"), [("classification", False), ("regression", True)])
def test_verify_checks_the_scatter_of_classes_alone(cli, task, is_skipped):
    assert (
        "scatter was not checked" in cli(f"verify a.csv --label-column owl --task {task}").err
    ) == is_skipped


def test_val_and_unlabelled_bags_are_predicted_but_never_trained_or_tested_on(cli, tmp_path):
    rows = (
        f"{bag},{value},{t}\n"
        for bag in range(13)
        for t, value in enumerate([bag % 2 + 0.5, -1, 1 + bag / 100])
    )
    (tmp_path / "b.csv").write_text("bag,f,time\n" + "".join(rows))
    parts = ["train"] * 5 + ["val"] * 4 + ["test"] * 4
    labels = (f"{bag},{bag % 2 if 0 < bag < 12 else ''},{part}\n" for bag, part in enumerate(parts))
    (tmp_path / "l.csv").write_text("bag,label,split\n" + "".join(labels))
    data = "b.csv --labels l.csv"
    facts = json.loads(cli(f"info {data} --json").out)
    assert facts["unlabelled"] == 2 and "'0', '12'" in facts["notes"][0]
    shown = cli(f"evaluate {data} -m mean")
    assert "4 to train and 3 to test" in shown.out and "4 in the val part" in shown.err
    assert "on 4 bags" in cli(f"fit {data} -m mean -o m.wgi").err
    shown = cli(f"predict m.wgi {data}")
    assert len(shown.out.split()) == 14 and "test part: 100.0% (3 of 3 bags)" in shown.err
