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
    line = "info a.csv --label-column frog --drop owl --task regression"
    assert "frog (0 to 1, mean 0.333333" in cli(line).out
    assert json.loads(cli(line + " --json").out)["targets"]["frog"]["mean"] == 1 / 3


@pytest.mark.parametrize(("task", "is_skipped"), [("classification", False), ("regression", True)])
def test_verify_checks_the_scatter_of_classes_alone(cli, task, is_skipped):
    assert (
        "scatter was not checked" in cli(f"verify a.csv --label-column owl --task {task}").err
    ) == is_skipped
