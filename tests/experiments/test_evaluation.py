import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import wgi
from helpers import with_task
from wgi.core._engine import compiled
from wgi.datasets import make_bags
from wgi.experiments.evaluate.folds import make_folds
from wgi.experiments.evaluate.intervals import paired_interval
from wgi.experiments.evaluate.metrics import scored
from wgi.experiments.identity import fingerprint, own_code
from wgi.experiments.report import write_comparison
from wgi.experiments.report_parts import Look
from wgi.experiments.tables import csv_table, markdown_table
from wgi.methods.metrics import class_metrics, one_against_rest
from wgi.methods.named import METHODS


def test_figures_equal_scikit_learns_on_the_same_folds():
    data = make_bags(90)
    folds = [(fold.train, fold.test) for fold in make_folds(data, folds=3, repeats=2)]
    found = wgi.evaluate(data, ["lda", "mean-var"], folds=3, repeats=2).set_index("method").loc["lda"]
    ours, theirs = (
        cross_validate(
            wgi.make_method(name), data.bags, data.labels, cv=folds, scoring=["accuracy", "roc_auc"]
        )
        for name in ("lda", "mean-var")
    )
    assert (found.accuracy, found.auc) == pytest.approx(
        (ours["test_accuracy"].mean(), ours["test_roc_auc"].mean())
    )
    differences = ours["test_accuracy"] - theirs["test_accuracy"]
    half = stats.t.ppf(0.975, 5) * np.sqrt(1 / 3 + 30 / 60) * differences.std(ddof=1)
    assert (found.difference_low, found.difference_high) == pytest.approx(
        differences.mean() + np.array([-half, half])
    )


def test_two_folds_that_agree_by_chance_prove_nothing():
    _, low, high = paired_interval(np.array([0.02, 0.02]), 1.0, 0.02)
    assert low < 0 < high
    assert paired_interval(np.array([0.3, -0.1]), 1.0, 0.02)[1:] == (-1, 1)


def test_many_class_metrics_equal_scikit_learns(rng):
    labels = rng.choice(3, 80, p=[0.6, 0.3, 0.1])
    scores = rng.dirichlet(np.ones(3), 80)
    found = class_metrics(labels, scores.argmax(axis=1), np.log(scores), np.arange(3), probabilities=scores)
    assert found["auc"] == pytest.approx(roc_auc_score(labels, scores, multi_class="ovr"))
    assert found["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, scores.argmax(axis=1)))


def three_in_a_row(gap):
    """The middle class's own score is flat, so it ranks nothing."""
    y = np.arange(60) % 3
    return wgi.Dataset(np.random.default_rng(0).normal(size=(60, 8, 2)) + gap * y[:, None, None], y)


def test_the_auc_of_three_classes_is_that_of_the_probabilities():
    data = three_in_a_row(0.6)
    folds = [(fold.train, fold.test) for fold in make_folds(data, folds=3)]
    expected = cross_validate(
        wgi.make_method("mean"), data.bags, data.labels, cv=folds, scoring="roc_auc_ovr"
    )
    assert wgi.compare(data, "mean", folds=3).folds["auc"].tolist() == pytest.approx(expected["test_score"])


def test_classes_that_are_all_predicted_right_have_an_auc_of_one_and_so_have_their_curves():
    found = wgi.compare(
        three_in_a_row(5), ["mean", "mean[classifier=fisher]", "mean-var[classifier=svm]"], folds=2
    )
    assert (found.summary[["accuracy", "auc"]] == 1).all(axis=None)
    for _, own in found.predictions.groupby("method"):
        assert roc_auc_score(*(part.ravel() for part in scored("classification", own))) == 1


def test_margins_ignore_what_all_of_a_bags_scores_share(rng):
    scores = rng.normal(size=(20, 4))
    literal = [[row[k] - np.delete(row, k).max() for k in range(4)] for row in scores]
    np.testing.assert_allclose(one_against_rest(scores + rng.normal(size=(20, 1))), literal)
    extreme = np.array([[np.inf, np.inf, 0], [0, -np.inf, -np.inf]])
    assert one_against_rest(extreme).tolist() == [[0, 0, -np.inf], [np.inf, -np.inf, -np.inf]]


def test_nothing_is_learned_from_noise():
    data = make_bags(120, n_features=40, bag_size=3, informative_share=0)
    assert wgi.evaluate(data, ["lda", "softmax"], folds=4)["accuracy"].max() < 0.63


def test_groups_stay_together_and_every_bag_is_tested_once():
    data = replace(make_bags(60), groups=np.arange(60) // 5)
    folds = make_folds(data, folds=4)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(60))
    assert not any(set(data.groups[fold.train]) & set(data.groups[fold.test]) for fold in folds)


def test_a_split_and_a_test_set_give_the_same_answer():
    data = make_bags(100)
    split = replace(data, split=np.where(np.arange(100) < 60, "train", "test"))
    test = data.subset(np.arange(60, 100))
    reordered = replace(
        test,
        bags=[bag[:, ::-1] for bag in test.bags],
        feature_names=data.feature_names[::-1],
        labels=1.0 * test.labels,
    )
    pd.testing.assert_frame_equal(
        wgi.evaluate(split, ["mean-var", "lda"]).drop(columns="fit_seconds"),
        wgi.evaluate(data.subset(np.arange(60)), ["mean-var", "lda"], test=reordered).drop(
            columns="fit_seconds"
        ),
    )


def test_parameters_and_warnings_reach_their_method():
    with pytest.warns(wgi.solvers.SolverWarning, match="^joint, in 2 of 2 folds.*max_iter") as caught:
        wgi.evaluate(make_bags(40), ["mean", "joint"], folds=2, params={"joint.max_iter": 1, "C": 2})
    assert len(caught) == 1
    with pytest.raises(ValueError, match="has a parameter 'shrinkage'"):
        wgi.evaluate(make_bags(40), ["mean"], params={"shrinkage": 0.1})


@pytest.mark.parametrize(
    "params",
    [{"classifier": wgi.LinearClassifier(C=0.01)}, {"classifier": GaussianNB()}, {"statistic": "log_cov"}],
)
def test_other_methods_and_their_settings_leave_the_baseline_alone(params):
    own = {key: value for key, value in params.items() if key == "classifier"}
    alone = wgi.evaluate(make_bags(60), ["mean-var"], folds=2, params=own)
    assert (
        wgi.evaluate(make_bags(60), ["mean-var", "log-cov"], folds=2, params=params)["auc"][0]
        == alone["auc"][0]
    )


def test_a_test_set_never_brings_in_training_bags():
    data = replace(make_bags(100), split=np.where(np.arange(100) < 60, "train", "test"))
    with pytest.warns(UserWarning, match="only its (train|test) part"):
        fold = wgi.compare(data, "mean", test=data).folds.iloc[0]
    assert (fold.n_train, fold.n_test) == (60, 40)


def test_a_method_that_is_too_large_is_left_out(monkeypatch):
    monkeypatch.setenv("WGI_MEMORY_GB", "0.01")
    with pytest.warns(UserWarning, match="mean-cov was left out"):
        summary = wgi.evaluate(make_bags(20, n_features=400, bag_size=2), ["mean-cov", "mean"], folds=2)
    assert summary.set_index("method")["folds"].to_dict() == {"mean": 2, "mean-cov": 0}


def test_users_text_stays_text_in_tables():
    table = pd.DataFrame({"=name": ["=1+1", "[a_b]$|"], "value": [-1.5, 2]})
    assert csv_table(table) == "'=name,value\n'=1+1,-1.5\n[a_b]$|,2.0\n"
    assert r"{[}a\_b{]}\$\textbar{} & 2.0" in wgi.latex_table(table)
    assert r"| \[a\_b\]\$\| | 2.0 |" in markdown_table(table)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_awkward_names_compile(tmp_path):
    names = ["*[a]_#%&~^\\{", "Müller ℓ₁² ≤ 10⁻³ ± ∞", "αβγδεζηθικλμνξπρστυφχψω", "ΓΔΘΛΞΠΣΥΦΨΩ‖∇∂∈√≠≈−"]
    table = wgi.latex_table(pd.DataFrame({"λ": names}))
    assert r"$\lambda$ \\" in table and r"$\Gamma$$\Delta$" in table
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
    (tmp_path / "all.tex").write_text(page % table, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-500:]


def test_compiling_is_no_part_of_a_fits_time(monkeypatch):
    fit = wgi.Standardize.fit
    clock = [0.0]

    def compiling_fit(self, *data, **options):
        with compiled.event.trigger_event("numba:compiler_lock"):
            clock[0] += 100
        clock[0] += 1
        return fit(self, *data, **options)

    monkeypatch.setattr(compiled, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(wgi.Standardize, "fit", compiling_fit)
    assert wgi.evaluate(make_bags(20), "mean", folds=2)["fit_seconds"][0] == pytest.approx(1)


def test_brackets_prevail_over_a_methods_own_settings_and_those_over_the_shared():
    data = make_bags(40)
    methods = ["mean[C=[1e-4,5]]", "mean", "mean-var", "mean-cov"]
    found = wgi.compare(data, methods, folds=2, params={"mean.C": 0.01}, tune={"C": iter([7])}, inner_folds=2)
    same = zip(["mean"] * 3 + methods[2:], [1e-4, 5, 0.01, 7, 7], strict=True)
    expected = wgi.compare(data, {f"{n} {C}": wgi.make_method(n, C=C) for n, C in same}, folds=2)
    np.testing.assert_allclose(found.predictions["score_1"], expected.predictions["score_1"])
    assert found.summary["method"].tolist()[:3] == ["mean[C=1e-4]", "mean[C=5]", "mean"]
    assert found.summary["chosen"].fillna("").tolist() == ["", "", "", "C=7", "C=7"]


def test_methods_are_paired_with_a_baseline_or_their_controls(tmp_path, monkeypatch, without_pictures):
    methods = ["lda", "lda[statistic=mean,n_heads=2,classifier=svm]", "vote"]
    summary = wgi.evaluate(make_bags(40), methods, folds=2, baseline="controls", out=tmp_path).set_index(
        "method"
    )
    assert summary["baseline"].dropna().to_dict() == {"lda": "mean-var", methods[1]: "mean[classifier=svm]"}
    for method, control in summary["baseline"].dropna().items():
        assert summary["difference"][method] == pytest.approx(
            summary["accuracy"][method] - summary["accuracy"][control]
        )
    table = (tmp_path / "summary.tex").read_text()
    wgi.report(tmp_path)
    assert (tmp_path / "summary.tex").read_text() == table and "vs control" in table

    wgi.report(tmp_path, baseline="vote")
    direct = wgi.evaluate(make_bags(40), "lda", folds=2, baseline="Vote")
    assert pd.read_csv(tmp_path / "summary.csv")["difference"][0] == pytest.approx(direct["difference"][0])


def test_names_with_many_options_stay_inside_a_columns_figures(tmp_path, monkeypatch):
    overhangs = {}

    def measure(figure, path, **options):
        if path.suffix == ".png":
            figure.draw_without_rendering()
            drawn = figure.get_tightbbox()
            overhangs[path.stem] = max(-drawn.x0, drawn.x1 - 3.3)

    monkeypatch.setattr("wgi.experiments.report_parts.save_figure", measure)
    method = "lda[classifier=logistic,class_weight=balanced,ordered=true,n_heads=2]"
    found = wgi.compare(make_bags(20), method, folds=2, baseline="controls")
    write_comparison(found, tmp_path, Look(width=3.3))
    assert len(overhangs) == 3 and max(overhangs.values()) <= 0, overhangs


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_a_stopped_comparison_resumes_to_the_same_result(task, tmp_path):
    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    data = make_bags(30) if task == "classification" else with_task(task, 30)
    run = partial(wgi.compare, data, ["softmax[max_iter=1]", "mean-var"], folds=2, draw=False)
    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path, progress=stop)
    with pytest.raises(ValueError, match="was stopped"):
        wgi.report(tmp_path)
    (tmp_path / "folds.jsonl").write_bytes((tmp_path / "folds.jsonl").read_bytes()[:-20])
    counts = []
    with pytest.warns(wgi.solvers.SolverWarning) as replayed:
        resumed = run(out=tmp_path, progress=lambda done, total: counts.append(done))
    with pytest.warns(wgi.solvers.SolverWarning) as raised:
        whole = run()
    assert counts == [3, 4] and [str(w.message) for w in replayed] == [str(w.message) for w in raised]
    pd.testing.assert_frame_equal(resumed.predictions, whole.predictions, check_exact=True)
    pd.testing.assert_frame_equal(*(one.folds.drop(columns="fit_seconds") for one in (resumed, whole)))


def test_only_the_same_data_folds_and_settings_are_resumed(tmp_path):
    def n_fitted(data, methods="mean-var", **options):
        counts = []
        wgi.compare(
            data, methods, folds=2, out=tmp_path, draw=False, progress=lambda *n: counts.append(n), **options
        )
        return len(counts)

    data = make_bags(16, n_features=2)
    assert (n_fitted(data), n_fitted(replace(data, name="other")), n_fitted(data, "mean")) == (2, 0, 2)
    for other in (
        {"bags": [bag + 1e-9 for bag in data.bags]},
        {"labels": 1 - data.labels},
        {"ids": np.arange(1, 17)},
    ):
        assert n_fitted(replace(data, **other)) == 2
    for options in (
        {"seed": 1},
        {"params": {"C": 2}},
        {"tune": {"C": [1]}, "inner_folds": 2},
        {"rerun": True},
    ):
        assert n_fitted(data, **options) == 2


def test_what_is_not_surely_the_same_is_fitted_again(tmp_path, monkeypatch):
    def shifted(bags):
        from own_amounts import SHIFT

        return wgi.integrate(bags, "mean") * SHIFT

    def scores(method):
        return wgi.compare(
            make_bags(16), {"mine": method}, folds=2, baseline="mine", out=tmp_path, draw=False
        )

    found = []
    for shift in (1, 0):
        monkeypatch.setitem(sys.modules, "own_amounts", SimpleNamespace(SHIFT=shift))
        found.append(scores(make_pipeline(FunctionTransformer(shifted), wgi.LinearClassifier())).folds["auc"])
    assert found[1].tolist() == [0.5, 0.5] != found[0].tolist()


def test_only_plain_values_and_wgis_own_objects_have_a_lasting_fingerprint():
    class Mine(wgi.LinearClassifier):
        pass

    for name in METHODS:
        assert fingerprint(wgi.make_method(name)) == fingerprint(wgi.make_method(name))
    assert fingerprint(wgi.make_method("mean", C=1)) != fingerprint(wgi.make_method("mean", C=2))
    weighed = wgi.make_method("mean", class_weight=pd.Series([1, 2]))
    for unsure in (weighed, Mine(), GaussianNB(), len, lambda: 0, np.array([len]), (n for n in ())):
        assert fingerprint(unsure) != fingerprint(unsure)


def test_an_edit_to_the_experiments_is_an_edit_to_wgi(monkeypatch):
    read = Path.read_text
    before = own_code()
    monkeypatch.setattr(
        Path, "read_text", lambda path, **how: read(path, **how) + "#" * ("experiments" in path.parts)
    )
    assert own_code.__wrapped__() != before
