import ast
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import norm

import wgi
from paper_figures import fig10_real_data, gallery, output
from paper_figures.__main__ import main
from paper_figures.common import Settings, paired_verdict

SCRIPTS = output.find_scripts()
DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One quick run of every figure, with one more data set that has an awkward name and its own split."""
    data, out = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("figures")
    extra = wgi.datasets.make_bags(24, n_features=2, bag_size=5, informative_share=1.0, separation=6.0)
    arrays = {"instances": extra.bags.instances, "offsets": extra.bags.offsets, "labels": extra.labels}
    np.savez(data / "=a$b$.npz", **arrays, split=np.repeat(["train", "test"], 12))
    assert main(["--quick", "--out", str(out), "--data", str(data)]) == 0
    return out


@pytest.fixture(scope="module")
def table(folder):
    return lambda name: pd.read_csv(folder / f"{name}.csv")


def copy_numbers(folder, name, target):
    for path in folder.glob(f"{name}.*.csv"):
        shutil.copy(path, target)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_figure_is_a_journal_width_pdf_with_embedded_fonts_and_nothing_cut_off(name, folder):
    pdf = (folder / f"{name}.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) / 72 in (3.5, 7.0)
    with Image.open(folder / f"{name}.png") as picture:
        grey = np.asarray(picture.convert("L"))
    assert grey.min() < 50
    assert min(grey[[0, -1]].min(), grey[:, [0, -1]].min()) == 255
    assert not re.search(r"\b(nan|inf)\b", (folder / f"{name}.txt").read_text(encoding="utf-8"))


def test_weights_part_the_classes_and_the_non_negative_ones_move_toward_what_matters(table):
    found = table("bags.means").groupby("weighting")[["correct", "distance"]].mean()
    assert (found["correct"].drop("unweighted") > found["correct"]["unweighted"] + 0.05).all()
    assert (found["distance"][["joint", "softmax"]] < 0.9 * found["distance"]["unweighted"]).all()


def test_no_weighting_is_exact_but_the_printed_covariance_is_too_small_by_the_bag_size(table):
    errors = table("identity.errors")
    assert errors[["mean", "covariance"]].max(axis=None) < 1e-13
    np.testing.assert_allclose(errors["as_printed"], 1 - 1 / errors["bag_size"])


def test_the_eigenvector_is_the_peak_of_the_ratio(table):
    grid, heads = table("lda_ratio.grid"), table("lda_ratio.heads").set_index("weighting")
    peak = grid.loc[grid["ratio"].idxmax()]
    assert peak["ratio"] <= heads.loc["lda", "ratio"] < 1.01 * peak["ratio"]
    np.testing.assert_allclose(heads.loc["lda", ["azimuth", "elevation"]], peak.iloc[:2], atol=4)
    # The ratio by its definition, from pairs of the pooled bags that are drawn.
    for name, pooled in table("lda_ratio.pooled").groupby("weighting"):
        points, labels = pooled[["x0", "x1"]].to_numpy(), pooled["label"].to_numpy()
        squares, same = np.square(points[:, None] - points).sum(axis=2), labels[:, None] == labels
        assert squares[~same].sum() / squares[same].sum() == pytest.approx(heads.loc[name, "ratio"])


def test_only_constrained_weights_are_non_negative_and_only_softmax_or_uniform_ones_sum_to_one(table):
    weights = table("weights.weights")
    least = weights.groupby("method")["weight"].min()
    misfit = (weights.groupby(["method", "bag"])["weight"].sum() - 1).abs().groupby("method").max()
    assert set(least.index[least < -1e-6]) == {"lda", "joint"}
    assert set(misfit.index[misfit < 1e-9]) == {"softmax", "log-cov", "auto"}
    assert misfit["joint, ω ≥ 0"] > 0.05


def test_the_margin_widens_and_the_first_statement_has_no_minimiser(table):
    margin, scalings = table("margin.rounds")["margin"], table("margin.scalings")
    assert margin.diff().min() > -1e-6
    assert margin.iloc[-1] > 1.5 * margin.iloc[0] > 0
    np.testing.assert_allclose(scalings["least_margin"], 1, atol=1e-6)
    assert scalings["norm_of_w"].iloc[-1] < 1e-4 * scalings["norm_of_w"].iloc[0]
    assert scalings["repaired"].min() == pytest.approx(1 / margin.iloc[-1], rel=0.01)


def test_no_solver_passes_the_bound_and_those_with_free_heads_reach_it(table):
    histories = table("solvers.histories")
    bound, ends = histories["bound"].max(), histories.groupby(["race", "solver"]).last()
    assert histories["objective"].min() >= bound * (1 - 1e-9)
    assert ends.loc["Free heads", "objective"].max() < 1.002 * bound
    assert list(ends["status"]) == ["converged"] * 7


def test_with_few_informative_instances_weights_beat_no_weights_which_beat_voting(table):
    accuracy = table("voting.accuracy").pivot_table("accuracy", "share", "method")
    few = accuracy.loc[0.1]
    assert min(few["lda"], few["joint"]) - 0.05 > few["mean-var"] > few["vote"]
    assert accuracy.loc[1.0].min() > 0.98


def test_more_heads_approach_the_convex_optimum(table):
    objective = table("heads.fixed").pivot(index="heads", columns="solver", values="objective")
    bound = table("heads.convex")["bound"].item()
    assert objective.min(axis=None) >= bound
    assert objective["multistart"].pct_change().max() < 1e-3
    assert objective["multistart"].iloc[-1] < 1.01 * bound < objective["multistart"].iloc[0]


def test_the_model_relies_on_the_pixels_it_names_and_finds_the_informative_instances(table):
    removal = table("pixels.removal").pivot(index="removed", columns="order", values="accuracy")
    assert removal.loc[0.2, "Largest share"] < removal.loc[0.2, "Random"] - 0.3
    least = table("pixels.recovery").groupby("by")["auc"].min()
    assert least["weight"] > 0.9
    assert least["share"] > 0.65


def test_every_method_meets_every_data_set_and_the_latex_table_has_their_numbers(folder, table):
    results = table("real_data.results")
    assert results.groupby(["data", "protocol"]).size().to_dict() == {
        ("digits", "2-fold"): 11,
        ("_a_b_", "own split"): 11,
    }
    digits = results.query("data == 'digits'").set_index("method")["accuracy"]
    assert min(digits["auto"], digits["log-cov"], digits["softmax"]) > digits["vote"]
    latex = (folder / "real_data.tex").read_text(encoding="utf-8")
    assert " & ".join(["digits", *(f"{100 * value:.1f}" for value in digits)]) in latex
    assert r"\_a\_b\_" in latex


@pytest.mark.parametrize(
    ("gain", "words"), [(0.1, "holds"), (0.005, "is unproved"), (-0.005, "is unproved"), (-0.1, "is false")]
)
def test_the_verdict_on_real_data_follows_the_numbers(gain, words, table):
    results = table("real_data.results").assign(
        difference=gain, difference_low=gain - 0.01, difference_high=gain + 0.01
    )
    assert f"For joint ({100 * gain:+.1f} points on average) the claim {words}" in fig10_real_data.caption(
        {"results": results}
    )
    assert words.split()[-1] in fig10_real_data.outcome(results)


@pytest.mark.parametrize(
    ("gain", "words"), [(0.2, "holds"), (0.01, "is unproved"), (-0.01, "is unproved"), (-0.2, "is false")]
)
def test_wins_and_losses_over_trials_need_the_same_evidence(gain, words):
    gains = pd.DataFrame({"clear": [0.3, 0.31] * 5, "tested": gain + np.array([-0.1, 0.1] * 5)})
    assert paired_verdict(gains) == f"The claim {words}"


def test_the_least_squares_geometry_is_as_claimed(table):
    two, plane = table("hyperplane.two"), table("hyperplane.plane").iloc[0]
    fit = np.linalg.pinv(two[["x0", "x1"]].assign(one=1.0)) @ (2 * two["label"] - 1)
    np.testing.assert_allclose(plane[["x0", "x1", "distance"]], fit / np.linalg.norm(fit[:2]))
    segments, confidences = table("hyperplane.segments").iloc[0], table("hyperplane.confidences")
    assert segments["inside_one_region"] > 1000
    assert segments["leaving_it"] == 0
    np.testing.assert_allclose(confidences.filter(like="class").sum(axis=1), 1)
    assert confidences.filter(like="class").min(axis=None) < 0


def test_the_swept_bias_follows_the_optimal_curve(table):
    sweep, scores = table("roc.sweep").query("FP >= 50"), table("roc.scores")
    np.testing.assert_allclose(sweep["TPR"], norm.sf(norm.isf(sweep["FPR"]) - 2), atol=0.04)
    for row in table("roc.marked").itertuples():
        counts = pd.crosstab(scores["label"], scores["score"] + row.bias >= 0)
        np.testing.assert_array_equal(counts, [[row.TN, row.FP], [row.FN, row.TP]])


def test_outliers_drag_least_squares_and_fisher_alike_but_not_the_perceptron_or_the_svm(folder, table):
    accuracy = table("outliers.fits").pivot_table("accuracy", "distance", "classifier")
    loss = accuracy.iloc[0] - accuracy.iloc[-1]
    assert loss[["least-squares", "fisher"]].min() > 0.1
    assert loss[["perceptron", "svm"]].max() < 0.02
    assert "For fisher the claim is false" in (folder / "outliers.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["bags", "identity", "lda_ratio", "margin", "hyperplane", "roc"])
def test_a_second_run_gives_the_same_numbers(name, folder, tmp_path):
    output.compute(name, SCRIPTS[name], Settings(quick=True), tmp_path)
    again = [path for path in tmp_path.iterdir() if path.name != f"{name}.run.csv"]
    assert again
    assert all(path.read_bytes() == (folder / path.name).read_bytes() for path in again)


def test_redraw_uses_the_stored_numbers_and_the_caption_follows_them(folder, table, tmp_path):
    copy_numbers(folder, "identity", tmp_path)
    table("identity.errors").assign(covariance=0.5).to_csv(tmp_path / "identity.errors.csv", index=False)
    assert main(["identity", "--redraw", "--out", str(tmp_path)]) == 0
    assert "The claim is false here for the mean" in (tmp_path / "identity.txt").read_text(encoding="utf-8")
    assert (tmp_path / "identity.png").read_bytes() != (folder / "identity.png").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["roc", "rock"], "no figure 'rock'"),
        (["--redraw"], "run once without --redraw"),
        (["--data", "."], "not a folder with .npz files"),
        (["--quick", "--gallery", "docs"], "needs a full run"),
        (["--gallery", "."], "would overwrite"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_the_gallery_takes_only_a_full_run_on_built_in_data(folder, table, tmp_path):
    scripts, docs = {"identity": SCRIPTS["identity"]}, tmp_path / "docs"
    with pytest.raises(ValueError, match="identity is not from one"):
        gallery.write_gallery(scripts, folder, docs)
    copy_numbers(folder, "identity", tmp_path)
    shutil.copy(folder / "identity.png", tmp_path)
    table("identity.run").assign(quick=False, data_files=0).to_csv(tmp_path / "identity.run.csv")
    gallery.write_gallery(scripts, tmp_path, docs)
    assert "(figures/identity.png)" in (docs / "figures.md").read_text(encoding="utf-8")
    assert (docs / "figures/identity.png").stat().st_size < (tmp_path / "identity.png").stat().st_size


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_published_gallery_shows_the_figure_and_its_present_claim(name):
    page = " ".join((DOCS / "figures.md").read_text(encoding="utf-8").split())
    assert SCRIPTS[name].CLAIM in page
    assert f"(figures/{name}.png)" in page
    assert (DOCS / "figures" / f"{name}.png").is_file()


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_uses_only_the_public_interface(name):
    public = {"wgi": wgi} | {f"wgi.{part}": getattr(wgi, part) for part in ("solvers", "datasets", "plots")}
    used = []
    for node in ast.walk(ast.parse(Path(SCRIPTS[name].__file__).read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            used += [(node.module, alias.name) for alias in node.names]
        elif isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", owner := ast.unparse(node.value)):
            used.append((owner, node.attr))
    ours = [(owner, item) for owner, item in used if owner.split(".")[0] == "wgi"]
    assert ours
    assert [
        (owner, item) for owner, item in ours if item not in getattr(public.get(owner), "__all__", [])
    ] == []
