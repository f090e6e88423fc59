import io
import json
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import wgi
from helpers import with_task
from wgi.io.text import for_latex, for_markdown, for_plot
from wgi.solvers.result import Status


def test_evaluate_prints_json_alone_and_a_report_can_be_redrawn(cli, tmp_path, monkeypatch):
    # A PDF holds its date, so only the PNG files can be compared.
    monkeypatch.setattr(
        "wgi.experiments.report_parts.save_figure",
        lambda figure, path, **options: path.suffix == ".png" and figure.savefig(path, dpi=40),
    )
    outcome = cli("evaluate data.csv --folds 2 --json")
    rows = json.loads(outcome.out)
    assert [row["method"] for row in rows] == [
        "vote",
        "mean",
        "mean-var",
        "mean-cov",
        "lda",
        "joint",
        "weighted",
    ]
    assert all(0.7 < row["accuracy"] <= 1 and row["fit_seconds"] > 0 for row in rows)

    assert (
        "vs mean-var" in cli("evaluate data.csv --method lda --set shrinkage=0.1 --folds 3 --out report").out
    )
    drawn = {
        path: path.read_bytes()
        for path in (tmp_path / "report").iterdir()
        if path.suffix not in (".json", ".jsonl", ".pdf")
    }
    assert {"folds.csv", "summary.tex", "roc.png", "confusion.png", "differences.png"} <= {
        p.name for p in drawn
    }
    for path in drawn:
        path.unlink()
    assert cli("report report").status == 0
    assert {path: path.read_bytes() for path in drawn} == drawn


def test_fit_predict_and_explain_keep_the_users_spelling(cli):
    assert cli("fit data.csv --method joint --set n_heads=2 --set tol=1e-3 -o model").status == 0
    predicted = cli("predict model data.csv")
    explained = cli("explain model data.csv").table
    assert predicted.table["bag"][:4].tolist() == ["007", "7", "'=1+1", "[red]a_$b$"]
    right = (predicted.table["prediction"] == wgi.read("data.csv").labels).sum()
    assert right > 50 and f"({right} of 60 bags)" in predicted.err
    assert json.loads(cli("predict model data.csv --json").out)[2]["bag"] == "=1+1"
    by_bag = explained.groupby("bag", sort=False)
    np.testing.assert_allclose(by_bag["share"].sum() + by_bag["bias"].first(), predicted.table["score"])
    assert {"weight_1", "weight_2"} <= set(explained)


def test_auto_is_the_default_and_says_what_it_chose(cli):
    assert "softmax" in cli("fit data.csv -o model").out
    np.testing.assert_allclose(cli("predict model data.csv").table.filter(like="probability").sum(axis=1), 1)


def test_features_are_matched_by_name(cli):
    cli("fit data.csv --method mean-var -o model")
    table = pd.read_csv("data.csv", dtype=str, keep_default_na=False)
    table[["x2", "bag", "x0", "x1"]].to_csv("shuffled.csv", index=False)
    table.rename(columns={"x1": "other"}).to_csv("renamed.csv", index=False)
    assert cli("predict model shuffled.csv").out == cli("predict model data.csv").out
    assert "lacks the model's feature 'x1'" in cli("predict model renamed.csv").err


def test_the_bias_is_set_directly_or_from_a_rate(cli):
    cli("fit data.csv --method mean -o plain")
    cli("fit data.csv --method mean --target-fpr 0.5 -o biased")
    scores = cli("predict plain data.csv").table["score"]
    np.testing.assert_allclose(cli("predict biased data.csv --bias -2").table["score"], scores - 2)
    stored = cli("predict biased data.csv")
    assert stored.out == cli("predict plain data.csv --target-fpr 0.5 --train data.csv").out
    negatives = wgi.read("data.csv").labels == "None"
    assert (stored.table["prediction"][negatives] != "None").mean() == pytest.approx(0.5, abs=0.15)


def test_plus_one_is_the_positive_class_though_it_sorts_first(cli):
    data = wgi.datasets.make_bags(400, separation=1)
    wgi.write(replace(data, labels=np.where(data.labels, "+1", "-1")), "signed.csv")
    for option, negative in (("", 0), ("--positive -1", 1)):
        cli(f"fit signed.csv --method mean --target-fpr 0.1 {option} -o model")
        said = cli("predict model signed.csv").table["prediction"] == "+1"
        assert (said != negative)[data.labels == negative].mean() == pytest.approx(0.1, abs=0.05)


def test_a_test_file_has_its_own_labels_and_kind(cli):
    data = wgi.read("data.csv")
    test = replace(data, bags=[bag + 1e-3 for bag in data.bags])
    wgi.write(replace(data, labels=None), "train.csv")
    wgi.write(replace(test, labels=None), "bare.csv")
    wgi.write(test, "data.npz")
    pd.DataFrame({"bag": data.ids, "label": data.labels}).to_csv("labels.csv", index=False)
    base = "evaluate train.csv --labels labels.csv -m mean --json --test"
    assert "has no labels" in cli(f"{base} bare.csv").err
    first, second = (
        json.loads(cli(f"{base} {test}").out) for test in ("data.npz", "bare.csv --test-labels labels.csv")
    )
    assert first[0]["accuracy"] == second[0]["accuracy"] > 0.8


def test_info_convert_and_verify(cli):
    assert cli("convert data.csv shards/ --dtype float32").status == 0
    facts = json.loads(cli("info shards --json").out)
    assert (facts["bags"], facts["features"], facts["class_sizes"]) == (60, 3, {"None": 30, "[b]$\\x$": 30})
    assert "[b]$\\x$ (30 bags)" in cli("info data.csv").out
    verified = cli("verify shards")
    assert verified.status == 0 and verified.out.count(" ok") == 11


def test_verify_fails_with_status_one(cli, monkeypatch):
    monkeypatch.setattr(
        "wgi.solvers.identities.augmented_moments", lambda bags: 1.001 * wgi.augmented_moments(bags)
    )
    outcome = cli("verify data.csv")
    assert outcome.status == 1 and outcome.out.count("FAILED") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate missing.csv", "missing.csv"),
        ("evaluate data.csv --method best", "unknown method 'best'"),
        ("evaluate data.csv --folds 1", "at least 2"),
        ("evaluate data.csv --folds many", "--folds"),
        ("evaluate data.csv --out old", "must be a folder"),
        ("evaluate data.csv --nonsense", "--nonsense"),
        ("fit data.csv -o data.csv", "overwrite the input"),
        ("fit data.csv -o nowhere/model", "does not exist"),
        ("fit data.csv --method joint --set C=-1 -o old", "C must be a positive number"),
        ("fit data.csv --method joint --set solver=magic -o old", "unknown solver"),
        ("fit data.csv --method mean --set class_weight=odd -o old", "class_weight"),
        ("fit data.csv --method joint --set nonnegative=never -o old", "true or false"),
        ("fit data.csv --method joint --set random_state=1.5 -o old", "whole number"),
        ("fit data.csv --method log-cov --set epsilon=x -o old", "epsilon must be a number"),
        ("fit data.csv --method mean --set weighting=lda -o old", "must be an estimator"),
        ("predict old data.csv -o out.parquet", "writes CSV"),
        ("predict old data.csv -o out.csv.gz", "writes CSV"),
        ("fit data.csv --set C -o old", "KEY=VALUE"),
        ("fit data.csv --set depth=3 -o old", "no parameter 'depth'"),
        ("fit digits --method mean --bias 1 -o old", "two classes"),
        ("predict old data.csv", "not a wgi model file"),
        ("predict missing data.csv", "missing"),
        ("predict old data.csv -o old", "overwrite the input"),
        ("convert data.csv data.csv", "overwrite the input"),
        ("evaluate data.csv -m joint[C=1", "name[key=value"),
        ("evaluate data.csv -m joint[C=1,2]", "key=[value,value]"),
        ("evaluate data.csv -m joint[c=1]", "no parameter 'c'"),
        ("evaluate data.csv -m mean --tune n_heads=1,2", "parameter 'n_heads'"),
        ("evaluate data.csv -m mean[C=1] --tune C=1,2", "tuned for no method"),
        ("evaluate data.csv -m mean --tune C=1,2 --set C=1", "both set and tuned"),
        ("evaluate data.csv -m joint --tune C=1,2,n_heads=1,2", "one KEY=VALUE"),
        ("evaluate data.csv -m mean --tune C=1,-1", "mean, in fold 0: at C=-1: C must be"),
        ("evaluate data.csv -m vote --baseline controls", "has a control"),
        ("evaluate data.csv --baseline mean[C=[1,2]]", "one method"),
        ("fit data.csv -m mean[C=[1,2]] -o m", "--tune"),
        ("fit data.csv --tune C=1,2 -o m", "auto has no parameter 'C'"),
        ("report .", "holds no"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(cli, tmp_path, line, message):
    (tmp_path / "old").touch()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = cli(line)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1) and message in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_ctrl_c_while_writing_leaves_the_old_file(cli, tmp_path, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    assert cli("fit data.csv --method mean -o model --force").status == 130
    assert (tmp_path / "model").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_help_imports_nothing_heavy():
    heavy = {"cvxpy", "matplotlib", "sklearn"}
    code = f"import sys, wgi.cli; wgi.cli.run(['--help']); print({heavy} & set(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "evaluate" in printed and printed.endswith("set()\n")


@pytest.mark.parametrize("name", ["musk1", "japanese_vowels"])
def test_public_data_verifies_and_evaluates(cli, shared, name, tmp_path):
    (tmp_path / "public.npz").symlink_to(shared / "data" / f"{name}.npz")
    assert cli("verify public.npz").status == 0
    rows = json.loads(
        cli("evaluate public.npz --method mean-var --method joint --set tol=1e-3 --folds 2 --json").out
    )
    assert min(row["accuracy"] for row in rows) > 0.6


def test_control_characters_in_labels_stay_text_in_every_output(cli, tmp_path, monkeypatch, without_pictures):
    data = wgi.read("data.csv")
    classes = ["a\rb", "c\x1b[31m\u202e", "d\n\x9b"]
    wgi.write(replace(data, labels=np.resize(classes, 60), ids=np.char.add(data.ids, "\r")), "odd.npz")
    lines = ["info odd.npz", "fit odd.npz -m mean -o m", "evaluate odd.npz -m mean --folds 2 -o o"]
    shown = [cli(line) for line in (*lines, "predict m odd.npz --json", "predict m odd.npz -o p.csv")]
    assert {row["prediction"] for row in json.loads(shown[3].out)} == set(classes)
    held_out = pd.read_csv("o/predictions.csv").query("method == 'mean'")
    for table in (pd.read_csv("p.csv"), held_out, cli("predict m odd.npz").table):
        assert len(table) == 60 and set(table["prediction"]) == set(classes) and "score_a\rb" in table
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown += [cli("predict m odd.npz"), cli("explain m odd.npz")]
    assert all(outcome.status == 0 for outcome in shown)
    assert all((outcome.out + outcome.err).replace("\n", "").isprintable() for outcome in shown)
    assert all(form("".join(classes)).isprintable() for form in (for_latex, for_markdown, for_plot))


def test_a_narrow_encoding_loses_no_output_and_changes_no_label(cli, tmp_path, monkeypatch):
    data = wgi.read("data.csv")
    wgi.write(replace(data, labels=np.where(data.labels == "None", "é", "x")), "é.csv")
    monkeypatch.setattr("wgi.experiments.report.draw_comparison", lambda *what: None)
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp932")) as narrow:
        assert cli("evaluate é.csv -m mean --folds 2 --out o").status == cli("info é.csv").status == 0
        assert b"mean-var" in narrow.buffer.getvalue() and (tmp_path / "o" / "comparison.json").exists()
        cli("fit é.csv -m mean -o model")
        assert "write a file with -o" in cli("predict model é.csv").err


@pytest.mark.parametrize("bias", ["", "--bias 1"])
@pytest.mark.parametrize("status", ["failed", "infeasible", "no_feasible_point", "max_iter"])
def test_fit_never_saves_a_failed_solve(cli, tmp_path, monkeypatch, status, bias):
    fit = wgi.JointSVM.fit

    def fit_to_status(self, *data, **options):
        self.result_ = replace(fit(self, *data, **options).result_, status=Status(status))
        return self

    monkeypatch.setattr(wgi.JointSVM, "fit", fit_to_status)
    outcome = cli(f"fit data.csv -m joint --set max_iter=1 {bias} -o model")
    is_saved = status == "max_iter"
    assert (outcome.status, (tmp_path / "model").exists()) == (0 if is_saved else 2, is_saved)


def test_measurements_are_not_taken_for_classes_unless_the_task_says_so(cli):
    wgi.write(replace(wgi.read("data.csv"), labels=np.arange(60) / 8), "potency.csv")
    fitted = cli("fit potency.csv -m mean -o model")
    evaluated = cli("evaluate potency.csv")
    assert fitted == evaluated and fitted.status == 2 and "task" in fitted.err
    assert cli("fit potency.csv -m mean --task classification -o model").status == 0
    data = wgi.read("potency.csv")
    wgi.write(replace(data, bags=[-bag for bag in data.bags]), "test.csv")
    assert cli("evaluate potency.csv -m mean --task classification --test test.csv").status == 0
    assert "unknown task" in cli("evaluate data.csv --task ranking").err


def test_a_fold_does_not_judge_the_labels_again(cli):
    wgi.write(replace(wgi.read("data.csv"), labels=np.arange(60) // 2), "pairs.csv")
    assert cli("evaluate pairs.csv -m mean --folds 2").status == 0


@pytest.mark.parametrize("line", ["fit data.csv -m mean -o model", "evaluate data.csv -m mean"])
@pytest.mark.parametrize("bug", [lambda *_, **__: np.ones(2) + np.ones(3), lambda *_, **__: len(5)])
def test_a_bug_is_one_line_that_does_not_blame_the_user(cli, monkeypatch, line, bug):
    monkeypatch.setattr(wgi.LinearClassifier, "fit", bug)
    outcome = cli(line)
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert "unexpected" in outcome.err and "--traceback" in outcome.err
    assert "in <lambda>" in cli(f"{line} --traceback").err


@pytest.mark.parametrize(("task", "plot"), [("multilabel", "roc"), ("regression", "predicted")])
def test_each_task_has_a_report_that_can_be_redrawn(cli, tmp_path, task, plot, without_pictures):
    wgi.write(with_task(task), "task.npz")
    outcome = cli("evaluate task.npz --folds 2 --set joint.tol=0.01 --out o")
    assert outcome.status == 0 and ("\nlda" in outcome.out) == (task == "multilabel")
    drawn = {path: path.read_bytes() for path in (tmp_path / "o").iterdir() if "json" not in path.suffix}
    assert {path.stem for path in drawn if path.suffix == ".png"} == {plot, "differences"}
    for path in drawn:
        path.unlink()
    assert cli("report o").status == 0 and {path: path.read_bytes() for path in drawn} == drawn


@pytest.mark.parametrize(
    ("task", "settings"), [("multilabel", "loss=logistic --set ridge=0.1"), ("regression", "penalty=l1:0.1")]
)
def test_fit_predict_and_explain_carry_each_task(cli, task, settings):
    data = with_task(task)
    wgi.write(data, "task.npz")
    wgi.write(replace(data, labels=data.labels[:, ::-1], label_names=data.label_names[::-1]), "swapped.npz")
    wgi.write(replace(data, label_names=["cat", "dog"]), "other.npz")
    wgi.write(wgi.Dataset(data.bags), "bare.npz")
    assert cli(f"fit task.npz -m joint --set n_heads=2 --set {settings} -o model").status == 0
    outcome = cli("predict model task.npz")
    predicted = outcome.table[[f"prediction_{name}" for name in data.label_names]].to_numpy()
    np.testing.assert_allclose(predicted, wgi.load("model").predict(data.bags))
    errors = np.abs(predicted - data.labels).mean()
    assert (f"MAE {errors:.4g}" if task == "regression" else f"Hamming loss {errors:.4f}") in outcome.err
    assert cli("predict model swapped.npz") == outcome
    assert cli("predict model bare.npz") == outcome._replace(err="")
    other = cli("predict model other.npz")
    assert other.out == outcome.out and "not scored" in other.err

    by_bag = cli("explain model task.npz").table.groupby("bag", sort=False)
    score = outcome.table["prediction_owl" if task == "regression" else "score_owl"]
    np.testing.assert_allclose(by_bag["share_owl"].sum() + by_bag["bias_owl"].first(), score, atol=1e-9)
    for line in ("fit task.npz --bias 1 -o m", "predict model task.npz --bias 1"):
        assert f"two classes, but the task is {task}" in cli(line).err
    assert f"fitted for {task}" in cli("predict model task.npz --task classification").err


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_predict_finds_the_label_columns_that_the_model_knows(cli, task):
    data = replace(with_task(task), feature_names=["pitch", "energy"])
    wgi.write(data, "marked.csv")
    table = pd.read_csv("marked.csv").rename(columns=lambda name: name.rpartition(":")[2])
    table.to_csv("plain.csv", index=False)
    columns = " ".join(f"--label-column {name}" for name in data.label_names)
    assert cli(f"fit plain.csv -m mean --task {task} {columns} -o model").status == 0
    named = cli(f"predict model plain.csv {columns}")
    assert ("RMSE" if task == "regression" else "macro AUC") in named.err and "warning" not in named.err
    assert cli("predict model plain.csv") == named

    table.assign(owl=table.index).to_csv("faulty.csv", index=False)
    faulty = cli("predict model faulty.csv")
    assert (faulty.status, faulty.out) == (0, named.out)
    assert "not read as labels" in faulty.err and "column 'owl'" in faulty.err


@pytest.mark.parametrize("names", [None, ["owl", "frog"]])
def test_predict_takes_no_feature_for_a_label_of_the_same_name(cli, names):
    data = replace(with_task("regression"), label_names=["owl", "frog"], feature_names=names)
    wgi.write(data, "task.npz")
    wgi.write(wgi.Dataset(data.bags, feature_names=["owl", "frog"]), "bare.csv")
    assert cli("fit task.npz -m mean -o model").status == 0
    assert cli("predict model bare.csv") == cli("predict model task.npz")._replace(err="")


OWN_PARTS = """
import numpy as np
from wgi.solvers import Loss, solve

def borrowed(problem, run):
    return solve(problem, "lagrangian")

class Smooth(Loss):
    def value(self, y, f):
        return np.logaddexp(0, -y * f)

    def gradient(self, y, f):
        return -y * np.exp(-np.logaddexp(0, y * f))
"""


def test_a_users_solver_and_loss_are_evaluated_and_fitted_but_never_run_from_a_model_file(cli, tmp_path):
    (tmp_path / "own.py").write_text(OWN_PARTS)
    own = "joint[solver=own.py:borrowed,loss=own.py:Smooth]"
    ours = "joint[loss=logistic]"
    outcome = cli(f"evaluate data.csv -m {own} -m {ours} --folds 2 --out out")
    accuracies = pd.read_csv("out/summary.csv").set_index("method")["accuracy"]
    assert outcome.status == 0 and accuracies[own] == accuracies[ours]
    assert "no function 'absent'" in cli("fit data.csv -m joint[penalty=own.py:absent] -o m.wgi").err
    assert cli(f"fit data.csv -m {own} -o m.wgi").status == 0
    (tmp_path / "own.py").write_text("open('ran', 'w')")
    assert len(cli("predict m.wgi data.csv").table) == 60 and not (tmp_path / "ran").exists()
    assert wgi.load("m.wgi")[-1].result_.solver == "borrowed"
