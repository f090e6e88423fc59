import ast
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from PIL import Image
from scipy.special import huber
from scipy.stats import norm

import wgi
from paper_figures import fig06_solvers, fig10_real_data, gallery, output
from paper_figures.__main__ import LEAST_WIDTH, main
from paper_figures.common import Settings, train_and_test
from paper_figures.data import Takes
from paper_figures.racing import against_best_peer
from paper_figures.wording import Gain, by_case, gain

SCRIPTS = output.find_scripts()
ON_ONE_SET = [name for name, s in SCRIPTS.items() if isinstance(s.DATA, Takes) and not s.DATA.several]
NO_ENCODER = SCRIPTS["tokens"].lacks(Settings(reviews=Path()))
DRAWN = [name for name in SCRIPTS if not (name == "tokens" and NO_ENCODER)]
DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def quick_run(tmp_path_factory):
    """Every figure at the least width, and the texts that each drew: (text, points, box).

    A PDF costs as much as the picture again, so only one figure gets its own.
    """
    out = tmp_path_factory.mktemp("figures")
    texts = {}
    drawn = []
    draw_text = Text.draw
    save = output.save_figure

    def noting(text, renderer):
        draw_text(text, renderer)
        if text.get_visible() and text.get_text().strip():
            drawn.append((text.get_text(), text.get_size(), text.get_window_extent(renderer).frozen()))

    def saving(figure, path, **options):
        drawn.clear()
        if path.suffix == ".png" or path.stem == "identity":
            save(figure, path, **options)
        texts.setdefault(path.stem, list(drawn))

    words = {"bad": ["awful", "dull", "poor"], "good": ["superb", "lovely", "great"]}
    things = ["soup", "hotel", "phone", "film", "train", "coat"]
    reviews = [
        (f"My {thing} is {word}", label) for label in words for word in words[label] for thing in things
    ]
    pd.DataFrame(reviews, columns=["text", "label"]).to_csv(out / "reviews.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", noting)
        patch.setattr(output, "save_figure", saving)
        assert (
            main(["--quick", f"--out={out}", f"--width={LEAST_WIDTH}", f"--reviews={out / 'reviews.csv'}"])
            == 0
        )
    return out, texts


@pytest.fixture(scope="module")
def folder(quick_run):
    return quick_run[0]


@pytest.fixture(scope="module")
def table(folder):
    return lambda name: pd.read_csv(folder / f"{name}.csv")


@pytest.fixture(scope="module")
def own_data(tmp_path_factory):
    """Three classes, with awkward names throughout."""
    data = wgi.datasets.make_bags(
        24, n_features=3, n_classes=3, bag_size=5, informative_share=1, separation=9
    )
    labels = np.array(["007", "=$x^$", "other"])[data.labels]
    path = tmp_path_factory.mktemp("data") / "=a$b$.npz"
    wgi.write(replace(data, labels=labels, feature_names=["=1+1", "$y_$", "c"]), path)
    return path


def copy_numbers(folder, name, target):
    for path in folder.glob(f"{name}.*.csv"):
        shutil.copy(path, target)


def caption_of(folder, name):
    return (folder / f"{name}.txt").read_text(encoding="utf-8")


def finding_of(folder, name):
    return caption_of(folder, name).split("\n\n")[2]


@pytest.mark.parametrize("name", DRAWN)
def test_type_is_legible_apart_and_whole_and_only_the_caption_judges(name, quick_run):
    folder = quick_run[0]
    texts = quick_run[1][name]
    assert min(points for _, points, _ in texts) >= 7
    assert [(a[0], b[0]) for a, b in combinations(texts, 2) if a[2].padded(-0.5).overlaps(b[2])] == []
    with Image.open(folder / f"{name}.png") as picture:
        grey = np.asarray(picture.convert("L"))
    assert grey.shape[1] / 100 in (LEAST_WIDTH, LEAST_WIDTH / 2)
    assert min(grey[[0, -1]].min(), grey[:, [0, -1]].min()) == 255
    verdicts = r"\b([Cc]laim|holds|false(?!-)|unproved|dragged|resists|nearer|minimiser)\b"
    assert [text for text, _, _ in texts if re.search(verdicts, text)] == []
    assert SCRIPTS[name].TEST in caption_of(folder, name)
    # The finding stands alone in the gallery, so it must say what happened without pointing at the claim.
    assert "claim" not in finding_of(folder, name)
    assert not re.search(r"\b(nan|inf)\b", caption_of(folder, name))


def test_a_pdf_has_the_asked_width_and_font_embedded_as_truetype(folder, tmp_path):
    copy_numbers(folder, "identity", tmp_path)
    assert main(["identity", "--redraw", "--font", "STIXGeneral", "--out", str(tmp_path)]) == 0
    for place, inches, face in ((folder, LEAST_WIDTH / 2, b"DejaVuSans"), (tmp_path, 3.5, b"STIXGeneral")):
        pdf = (place / "identity.pdf").read_bytes()
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
        assert set(re.findall(rb"/BaseFont /\w+\+([A-Za-z]+)", pdf)) == {face}
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) / 72 == inches


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_caption_compiles(folder, tmp_path):
    floats = "".join((folder / f"{name}.figure.tex").read_text("utf-8") + r"\clearpage" for name in DRAWN)
    page = r"\documentclass{article}\newcommand\includegraphics[1]{}\begin{document}%s\end{document}"
    (tmp_path / "all.tex").write_text(page % floats, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-500:]


def test_weights_part_the_classes_and_the_non_negative_ones_move_toward_what_matters(table):
    found = table("bags.means").groupby("weighting")[["correct", "distance"]].mean()
    assert (found["correct"].drop("unweighted") > found["correct"]["unweighted"] + 0.05).all()
    assert (found["distance"][["joint", "softmax"]] < 0.9 * found["distance"]["unweighted"]).all()


def test_no_weighting_is_exact_but_the_printed_covariance_is_too_small_by_the_bag_size(table):
    errors = table("identity.errors")
    assert errors[["mean", "covariance"]].max(axis=None) < 1e-13
    np.testing.assert_allclose(errors["as_printed"], 1 - 1 / errors["bag_size"])


def test_the_eigenvector_is_the_peak_of_the_ratio(table):
    grid = table("lda_ratio.grid")
    heads = table("lda_ratio.heads").set_index("weighting")
    peak = grid.loc[grid["ratio"].idxmax()]
    assert peak["ratio"] <= heads.loc["lda", "ratio"] < 1.01 * peak["ratio"]
    np.testing.assert_allclose(heads.loc["lda", ["azimuth", "elevation"]], peak.iloc[:2], atol=4)
    # The ratio by its definition, from pairs of the pooled bags that are drawn.
    for name, pooled in table("lda_ratio.pooled").groupby("weighting"):
        points = pooled[["x0", "x1"]].to_numpy()
        labels = pooled["label"].to_numpy()
        squares = np.square(points[:, None] - points).sum(axis=2)
        same = labels[:, None] == labels
        assert squares[~same].sum() / squares[same].sum() == pytest.approx(heads.loc[name, "ratio"])


def test_only_constrained_weights_are_non_negative_and_only_softmax_ones_sum_to_one(table):
    weights = table("weights.weights")
    least = weights.groupby("method")["weight"].min()
    misfit = (weights.groupby(["method", "bag"])["weight"].sum() - 1).abs().groupby("method").max()
    assert set(least.index[least < -1e-6]) == {"lda", "joint"}
    assert set(misfit.index[misfit < 1e-9]) == {"softmax", "auto"}
    assert misfit["joint, ω ≥ 0"] > 0.05


def test_the_margin_widens_and_the_first_statement_has_no_minimiser(table):
    margin = table("margin.rounds")["margin"]
    scalings = table("margin.scalings")
    assert margin.diff().min() > -1e-6
    assert margin.iloc[-1] > 1.5 * margin.iloc[0] > 0
    np.testing.assert_allclose(scalings["least_margin"], 1, atol=1e-6)
    assert scalings["norm_of_w"].iloc[-1] < 1e-4 * scalings["norm_of_w"].iloc[0]
    assert scalings["repaired"].min() == pytest.approx(1 / margin.iloc[-1], rel=0.01)


def test_the_solvers_meet_the_references_and_no_bound_passes_them(table):
    reference = table("solvers.references").iloc[0]
    histories = table("solvers.histories")
    ends = histories.groupby(["race", "solver"])["objective"].last()
    assert reference["lower"] <= reference["upper"] <= reference["lower"] * (1 + 1e-5)
    assert histories.query("race == 'free'")["bound"].max() <= reference["upper"]
    np.testing.assert_allclose(ends["free"], [reference["upper"]] * 4, rtol=2e-4)
    assert ends["one", "multistart"] <= 1.01 * reference["search"]


def test_the_solvers_figure_names_each_culprit_and_draws_a_point_below_the_search_there(folder):
    tables = output.read_tables("solvers", folder)
    assert "No lower bound passes it" in fig06_solvers.finding(tables)
    runs = tables["histories"]
    runs.loc[runs["solver"] == "FISTA", "bound"] *= 1.001
    runs.loc[runs["solver"] == "Newton", "objective"] = 1.09 * tables["references"]["lower"][0]
    runs.loc[runs["solver"] == "multistart", "objective"] = 0.95 * tables["references"]["search"][0]
    finding = fig06_solvers.finding(tables)
    assert "The lower bound of FISTA passes it" in finding
    assert "Newton is still 9% above it" in finding
    assert "multistart ends 5% below it" in finding
    one_head = fig06_solvers.draw(tables).axes[2]
    assert one_head.get_ylim()[0] < -0.05
    assert any(line.get_ydata()[-1] == pytest.approx(-0.05) for line in one_head.lines)


def test_every_solver_finishes_the_small_races_and_a_path_only_adds_time(table):
    assert table("scaling.runs")["seconds_to_threshold"].notna().all()
    assert table("path_race.totals")["seconds_to_threshold"].notna().all()
    assert (table("path_race.steps").groupby("solver")["seconds"].diff().dropna() > 0).sum() == 4


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        ([1.0, 3.0, 2.0], "lagrangian is 2.0 times as fast as the best peer, b"),
        ([3.0, 1.0, np.nan], "a is 3.0 times as fast as lagrangian"),
        ([np.nan, 2.0, 1.0], "b finishes, and lagrangian does not"),
        ([1.0, np.nan, np.nan], "only lagrangian finishes, in 1 s"),
    ],
)
def test_a_race_is_told_against_the_best_peer_and_a_loss_as_a_loss(seconds, words):
    assert against_best_peer(pd.Series(seconds, ["lagrangian", "a", "b"])) == words


def test_the_slope_is_the_exponent_of_the_runs_that_finished():
    assert SCRIPTS["scaling"].slope(pd.Series([1.0, 4.0, 16.0, np.nan], [10, 20, 40, 80])) == "2.0"


def test_with_few_informative_instances_weights_and_covariances_beat_variances_and_voting(table):
    accuracy = table("voting.accuracy").pivot_table("accuracy", "share", "method")
    few = accuracy.loc[0.1]
    assert few[["lda", "joint", "mean-cov"]].min() - 0.05 > few[["mean-var", "vote"]].max()
    assert accuracy.loc[1.0].min() > 0.98


def test_more_heads_approach_the_convex_optimum_and_the_bars_are_the_spread_over_splits(folder, table):
    fixed = table("heads.fixed").merge(
        table("heads.convex")[["split", "bound"]], on="split", suffixes=("_", "")
    )
    fixed["ratio"] = fixed["objective"] / fixed["bound"]
    ratio = fixed.query("solver == 'multistart'").groupby("heads")["ratio"]
    assert fixed["ratio"].min() >= 1
    assert ratio.max().iloc[-1] < 1.01 < ratio.min().iloc[0]
    bars = (
        SCRIPTS["heads"].draw(output.read_tables("heads", folder)).axes[0].containers[1][2][0].get_segments()
    )
    np.testing.assert_allclose([np.ptp(bar[:, 1]) / 2 for bar in bars], ratio.std())


@pytest.mark.parametrize(("last", "words"), [(1.04, "lower"), (1.47, "do not steadily lower")])
def test_heads_that_lower_the_objective_need_not_reach_the_bound(last, words):
    fixed = pd.DataFrame({"heads": [1, 5] * 2, "objective": [1.47, last] * 2, "accuracy": 0.8})
    tables = {
        "fixed": pd.concat([fixed.assign(solver=name) for name in ("multistart", "alternating")]),
        "convex": pd.DataFrame({"bound": [1.0, 1.0], "accuracy": 0.8, "heads": 5, "overlap": 1.0}),
    }
    assert f"More heads {words} the objective" in SCRIPTS["heads"].finding(tables)


def test_two_trials_that_tie_prove_nothing():
    assert gain([25 / 30 - 22 / 30, 23 / 30 - 20 / 30]).low < 0
    assert gain([0.1] * 10).low > 0


def test_a_gain_on_held_out_bags_counts_their_groups():
    trials = np.repeat([1, 1, 0, -1], 50)
    assert gain(trials).low > 0
    assert gain(trials, groups=np.arange(200) // 50).low < 0


def test_cases_with_one_outcome_share_a_clause():
    gains = {"a": Gain(2, 1, 3), "b": Gain(0, -1, 1), "c": Gain(-2, -3, -1), "d": Gain(2, 1, 3)}
    said = by_case(gains, "wins on {}", "ties on {}", "loses on {}")
    assert said == "wins on a and d, loses on c, and ties on b"


def test_the_model_relies_on_the_pixels_it_names_and_finds_the_informative_instances(table):
    removal = table("pixels.removal").pivot(index="removed", columns="order", values="accuracy")
    assert removal.loc[0.2, "Largest share"] < removal.loc[0.2, "Random"] - 0.3
    least = table("pixels.recovery").groupby("by")["auc"].min()
    assert least["weight"] > 0.9
    assert least["share"] > 0.65


def test_every_method_meets_the_digits_and_the_latex_table_has_their_numbers(folder, table):
    digits = table("real_data.results").set_index("method")["accuracy"]
    assert digits.count() == 10
    assert min(digits["convex"], digits["log-cov"], digits["softmax"]) > digits["vote"]
    latex = (folder / "real_data.tex").read_text(encoding="utf-8")
    assert " & ".join(["digits", *(f"{100 * value:.1f}" for value in digits.dropna())]) in latex


@pytest.mark.parametrize(
    ("lead", "words"),
    [
        (0.1, "is better on digits, and is worse on prices"),
        (0.005, "shows no clear difference"),
        (-0.1, "is better on prices, and is worse on digits"),
    ],
)
def test_the_finding_on_real_data_follows_the_numbers_and_a_lower_rmse_wins(lead, words, table):
    digits = table("real_data.results").assign(
        difference=lead, difference_low=lead - 0.01, difference_high=lead + 0.01
    )
    prices = digits.assign(data="prices", task="regression", rmse=np.arange(len(digits)))
    finding = fig10_real_data.finding({"results": pd.concat([digits, prices])})
    assert words in finding
    assert "vote on prices" in finding


@pytest.mark.parametrize(("mean", "word"), [(0.2, "win"), (0.01, "tie"), (-0.01, "tie"), (-0.2, "loss")])
def test_wins_and_losses_over_trials_need_the_same_evidence(mean, word):
    assert gain(mean + np.array([-0.1, 0.1] * 5)).worded("win", "tie", "loss") == word


def test_the_least_squares_geometry_is_as_claimed(table):
    two = table("hyperplane.two")
    plane = table("hyperplane.plane").iloc[0]
    fit = np.linalg.pinv(two[["x0", "x1"]].assign(one=1.0)) @ (2 * two["label"] - 1)
    np.testing.assert_allclose(plane[["x0", "x1", "distance"]], fit / np.linalg.norm(fit[:2]))
    segments = table("hyperplane.segments").iloc[0]
    confidences = table("hyperplane.confidences")
    assert segments["inside_one_region"] > 1000
    assert segments["leaving_it"] == 0
    np.testing.assert_allclose(confidences.filter(like="class").sum(axis=1), 1)
    assert confidences.filter(like="class").min(axis=None) < 0


def test_the_swept_bias_follows_the_optimal_curve(table):
    sweep = table("roc.sweep").query("FP >= 50")
    scores = table("roc.scores")
    np.testing.assert_allclose(sweep["TPR"], norm.sf(norm.isf(sweep["FPR"]) - 2), atol=0.04)
    for row in table("roc.marked").itertuples():
        counts = pd.crosstab(scores["label"], scores["score"] + row.bias >= 0)
        np.testing.assert_array_equal(counts, [[row.TN, row.FP], [row.FN, row.TP]])


def test_outliers_drag_least_squares_and_fisher_alike_but_not_the_perceptron_or_the_svm(folder, table):
    accuracy = table("outliers.fits").pivot_table("accuracy", "distance", "classifier")
    loss = accuracy.iloc[0] - accuracy.iloc[-1]
    assert loss[["least-squares", "fisher"]].min() > 0.1
    assert loss[["perceptron", "svm"]].max() < 0.02
    assert finding_of(folder, "outliers").endswith("They hardly move the perceptron and the SVM.")


def test_the_losses_are_their_formulas_and_are_proved_and_huber_resists_blunders(table):
    shapes = table("losses.shapes").pivot(index="f", columns="loss", values="value")
    f = shapes.index.to_numpy()
    hinge = np.maximum(1 - f, 0)
    logistic = np.log1p(np.exp(-f))
    formulas = {"hinge": hinge, "squared_hinge": hinge**2, "logistic": logistic, "multinomial": logistic}
    formulas |= {"squared": f**2 / 2, "huber": huber(1.0, f)}
    np.testing.assert_allclose(shapes[list(formulas)].T, list(formulas.values()), atol=1e-12)
    ends = table("losses.gaps").groupby("loss").last()
    assert (1 - ends["bound"] / ends["objective"]).between(0, 1e-4).sum() == 6
    errors = table("losses.trials").pivot_table("error", "wrong", "loss")
    assert errors.loc[0.2, "squared"] > 2 * max(errors.loc[0.2, "huber"], errors.loc[0, "squared"])


def test_the_sparse_path_keeps_the_salient_feature_longest_and_gains_by_it(table):
    q = (
        table("sparse_path.heads")
        .pivot(index="strength", columns="feature", values="value")
        .drop(columns="c")
    )
    assert not q.iloc[-1].any()
    assert (q != 0).sum().nlargest(1, keep="all").index.tolist() == ["x0"]
    accuracy = table("sparse_path.held_out").groupby("strength")["correct"].mean()
    assert accuracy.max() > accuracy.iloc[-1] + 0.05 > 0.7


def test_rings_share_two_moments_and_only_the_kernel_lift_parts_them(table):
    rings = SCRIPTS["lifts"].rings(2, 100_000)
    for bag in rings.bags:
        np.testing.assert_allclose(bag.T @ bag / len(bag), np.eye(2), atol=0.02)
    accuracy = table("lifts.results").set_index("method")["accuracy"]
    assert accuracy[["control", "HalfWhiten"]].max() < 0.75 < 0.85 < accuracy[["KernelLift", "lifted"]].min()


def test_weights_help_only_where_few_instances_matter_and_they_stand_out(table):
    accuracy = table("weights_help.generated").groupby(["sweep", "value"]).mean()
    lead = accuracy["joint"] - accuracy["mean"]
    assert lead["share", 10] > 0.1 > 0.03 > max(lead["share", 100], lead["salience", 0])
    lead = accuracy["weighted"] - accuracy["weighted[max_strength=1]"]
    assert lead["share", 10] > 0.1 and lead.min() > -0.03


def test_heads_enter_at_the_critical_strength_and_lower_the_held_out_loss(folder):
    tables = output.read_tables("weighted_path", folder)
    finding = SCRIPTS["weighted_path"].finding
    path = tables["path"]
    assert tables["solved"]["n_heads"].tolist() == [0, 0, 1]
    assert path["n_heads"][0] == 0 < path["n_heads"][path["chosen"]].item()
    assert path["held_out_loss"][path["chosen"]].item() < 0.9 * path["held_out_loss"][0]
    assert "The first head enters at" in finding(tables)
    tables["solved"]["n_heads"] = [0, 1, 1]
    assert "The first head does not enter at" in finding(tables)


@pytest.mark.skipif(bool(NO_ENCODER), reason=f"the figure tokens is skipped: {NO_ENCODER}")
def test_a_probe_on_tokens_relies_on_the_words_that_judge(table):
    shares = table("tokens.shares").set_index("token")["share"]
    changed = table("tokens.changed").mean()
    assert shares["excellent"] > shares["manual"] > shares["useless"]
    assert changed["correct"] == 1 and changed["largest"] > changed["random"]


def test_a_figure_that_lacks_something_is_skipped_with_the_reason(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(output, "find_scripts", lambda: {"tokens": SCRIPTS["tokens"]})
    assert main(["--out", str(tmp_path)]) == 0
    assert capsys.readouterr().err.startswith("note: tokens is skipped: it needs ")


def test_weighted_methods_and_their_controls_get_the_same_search():
    searches = [
        SCRIPTS["weights_help"].tuned(name, False) for name in ("joint", "mean", "convex", "mean-cov")
    ]
    assert len({(len(s.param_grid["classify__C"]), s.scoring, repr(s.cv)) for s in searches}) == 1


@pytest.mark.parametrize("name", ON_ONE_SET)
def test_a_figure_of_one_data_set_takes_the_users(name, own_data, tmp_path):
    assert output.compute(name, SCRIPTS[name], Settings(True, (own_data,)), tmp_path) == ""
    tables = output.read_tables(name, tmp_path)
    caption = SCRIPTS[name].finding(tables) + SCRIPTS[name].caption(tables)
    assert " _a_b_" in caption
    assert not re.search(r"\b(nan|inf|generated)\b", caption)
    assert not any(re.search("(^|,)=", path.read_text("utf-8"), re.MULTILINE) for path in tmp_path.iterdir())
    if name == "lda_ratio":
        assert "its largest classes, 007 and =$x^$; its first 2 principal components" in caption
        assert tables["pooled"]["label"].value_counts().to_dict() == {"007": 16, "=$x^$": 16}


def test_a_folder_adds_its_sets_and_a_figure_that_takes_none_says_so(own_data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(output, "_save", lambda *_, **__: None)
    arguments = ["lifts", "identity", "--quick", "--data", str(own_data.parent), "--out", str(tmp_path)]
    assert main(arguments) == 0
    assert "% on _a_b_" in caption_of(tmp_path, "lifts")
    assert r"\_a\_b\_" in (tmp_path / "lifts.figure.tex").read_text(encoding="utf-8")
    note = f"Not drawn on the data given: {SCRIPTS['identity'].DATA}."
    assert capsys.readouterr().err == f"note: identity: {note}\n"
    assert note in caption_of(tmp_path, "identity")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, "a hard margin needs separable bag means"),
        ({"labels": np.arange(40.0), "task": "regression"}, "it needs classes, and mine has numeric targets"),
        ({"labels": np.arange(40) < 2}, "class True of mine has 2 of 40"),
    ],
)
def test_unsuited_data_is_named_and_the_figure_keeps_its_own(changes, reason, tmp_path, monkeypatch):
    data = replace(wgi.datasets.make_bags(40, n_features=2, separation=0), **changes)
    monkeypatch.setattr(wgi, "read", lambda *_, **__: data)
    assert reason in output.compute("margin", SCRIPTS["margin"], Settings(True, ("mine",)), tmp_path)
    assert "generated bags" in SCRIPTS["margin"].caption(output.read_tables("margin", tmp_path))


def test_a_figure_gets_its_own_public_sets_unless_it_shows_one_and_data_is_given(monkeypatch):
    monkeypatch.setattr(wgi, "read", lambda *_, **__: wgi.datasets.make_bags(20))
    both = Settings(data_files=("mine",), public=True)
    assert Takes(several=True, public=("fox",)).choose(both).phrases == ["fox", "mine"]
    assert Takes(public=("fox",)).choose(both).phrases == ["mine"]
    assert Takes(public=("fox",)).choose(Settings(public=True)).phrases == ["fox"]
    assert Takes(public=("fox",)).one(Settings()) is None
    assert Takes().choose(Settings(data_files=("a", "b"))).notes == [
        "it shows one data set, and 2 were given"
    ]


def test_bags_without_a_label_or_in_the_val_part_are_left_out(monkeypatch):
    labels = np.array([None, None, *"ab" * 9], object)
    data = replace(wgi.datasets.make_bags(20), labels=labels, split=np.repeat(["train", "val"], [16, 4]))
    monkeypatch.setattr(wgi, "read", lambda *_, **__: data)
    assert Takes().one(Settings(data_files=("mine",))).ids.tolist() == list(range(2, 16))


def test_a_split_keeps_groups_whole():
    train, test = train_and_test(replace(wgi.datasets.make_bags(40), groups=np.arange(40) // 4), 12)
    assert (len(train.bags), len(test.bags)) == (12, 28)
    assert not set(train.groups) & set(test.groups)


@pytest.mark.parametrize("name", ["identity", "lda_ratio", "hyperplane", "roc"])
def test_a_second_run_gives_the_same_numbers(name, folder, tmp_path):
    output.compute(name, SCRIPTS[name], Settings(quick=True), tmp_path)
    again = [path for path in tmp_path.iterdir() if path.name != f"{name}.run.csv"]
    assert again
    assert all(path.read_bytes() == (folder / path.name).read_bytes() for path in again)


def test_redraw_uses_the_stored_numbers_and_the_caption_follows_them(folder, table, tmp_path):
    copy_numbers(folder, "identity", tmp_path)
    table("identity.errors").assign(covariance=0.5).to_csv(tmp_path / "identity.errors.csv", index=False)
    assert main(["identity", "--redraw", "--out", str(tmp_path), "--width", str(LEAST_WIDTH)]) == 0
    assert "differ from NumPy's by up to 5e-01" in finding_of(tmp_path, "identity")
    assert (tmp_path / "identity.png").read_bytes() != (folder / "identity.png").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["roc", "rock"], "no figure 'rock'"),
        (["roc", "tokens"], "tokens cannot be drawn: it needs"),
        (["--reviews", "absent.csv"], "no file absent.csv"),
        (["roc", "--redraw"], "run once without --redraw"),
        (["--data", "absent.csv"], "absent.csv"),
        (["--data", "synthetic", "--data", "synthetic"], "two data sets would be called synthetic"),
        (["--task", "regression"], "--task describes --data"),
        (["--redraw", "--public"], "computes nothing"),
        (["--width", "3.5"], "one column takes half"),
        (["--font", "Nonesuch"], "not installed"),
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
    scripts = {"identity": SCRIPTS["identity"]}
    docs = tmp_path / "docs"
    with pytest.raises(ValueError, match="identity is not from one"):
        gallery.write_gallery(scripts, folder, docs)
    copy_numbers(folder, "identity", tmp_path)
    for suffix in ("png", "txt"):
        shutil.copy(folder / f"identity.{suffix}", tmp_path)
    table("identity.run").assign(quick=False, data_files=0).to_csv(tmp_path / "identity.run.csv")
    gallery.write_gallery(scripts, tmp_path, docs)
    assert "(figures/identity.png)" in (docs / "figures.md").read_text(encoding="utf-8")
    # One figure is replaced in its place, and the manual and the other figures stay.
    page = (DOCS / "figures.md").read_text(encoding="utf-8")
    (docs / "figures.md").write_text(page, encoding="utf-8")
    table("identity.errors").assign(covariance=0.5).to_csv(tmp_path / "identity.errors.csv", index=False)
    gallery.write_gallery(SCRIPTS, tmp_path, docs, ["identity"])
    old = page.split("### ")
    new = (docs / "figures.md").read_text(encoding="utf-8").split("### ")
    assert [a.splitlines()[0] for a, b in zip(old, new, strict=True) if a != b] == [
        "The unweighted identity (`identity`)"
    ]
    assert (docs / "figures/identity.png").stat().st_size < (tmp_path / "identity.png").stat().st_size


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_published_gallery_shows_the_figure_and_its_present_claim(name):
    page = " ".join((DOCS / "figures.md").read_text(encoding="utf-8").split())
    caption = caption_of(DOCS / "figures", name)
    assert SCRIPTS[name].CLAIM in caption
    assert SCRIPTS[name].TEST in caption
    assert finding_of(DOCS / "figures", name) in page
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
    assert [
        (owner, item) for owner, item in ours if item not in getattr(public.get(owner), "__all__", [])
    ] == []
