import io
import re
from itertools import combinations
from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm
from sklearn import metrics

import wgi
from wgi import plots

AWKWARD = [r"_$\nosuchcommand$", "a\nb"]
SUMMARY = pd.DataFrame(
    {
        "method": ["mean-var", "better", "unclear", "refused"],
        "difference": [0.0, 0.1, -0.02, np.nan],
        "difference_low": [np.nan, 0.05, -0.06, np.nan],
        "difference_high": [np.nan, 0.15, 0.02, np.nan],
    }
)
POINTS = np.array([[0.0, 0.0], [1.0, 0.5], [3.0, 2.0], [4.0, 3.0]])


def results_with(*heads):
    return [SimpleNamespace(r=np.array(r, float), n_heads=len(r[0])) for r in heads]


RACE = pd.DataFrame(
    {"solver": AWKWARD[0], "status": "max_iter", "history": [[(1, 0.0, 2.0, None)]], "curve": [[0.5]]}
    | dict.fromkeys(["data", "problem", "loss", "heads"], "")
    | dict.fromkeys(["C", "n_bags", "seconds", "threshold"], 1.0)
    | dict.fromkeys(["path", "tol", "optimum_gap", "seconds_to_threshold"])
)
CALLS = {
    "predicted": lambda **ax: plots.predicted([1.0], [1.0], **ax),
    "path": lambda **ax: plots.path([1], results_with([[1], [2], [1]]), feature_names=AWKWARD, **ax),
    "roc": lambda **ax: plots.roc([0, 1], [0.0, 1.0], label=AWKWARD[0], **ax),
    "det": lambda **ax: plots.det([0, 1], [0.0, 1.0], label=AWKWARD[0], **ax),
    "confusion": lambda **ax: plots.confusion(AWKWARD, AWKWARD, **ax),
    "differences": lambda **ax: plots.differences(SUMMARY.assign(method=AWKWARD * 2), **ax),
    "suboptimality": lambda **ax: plots.suboptimality({AWKWARD[0]: [(1, 0.0, 2.0, None)]}, **ax),
    "curves": lambda **ax: plots.curves(
        {AWKWARD[0]: SimpleNamespace(history=[(1, 0, 2, 1)], metrics={})}, **ax
    ),
    "race": lambda **ax: plots.race(RACE, **ax),
    "scaling": lambda **ax: plots.scaling(RACE, **ax),
    "performance_profile": lambda **ax: plots.performance_profile(pd.DataFrame({AWKWARD[0]: [0.0]}), **ax),
    "bags": lambda **ax: plots.bags([POINTS, POINTS[:1]], AWKWARD, **ax),
    "importance": lambda **ax: plots.importance([1, -1, 0, 2], POINTS, **ax),
    "weights": lambda **ax: plots.weights([POINTS], np.full(4, 0.25), **ax),
    "hyperplane": lambda **ax: plots.hyperplane([1, 0], 0.0, label=AWKWARD[0], **ax),
    "decision_regions": lambda **ax: plots.decision_regions(
        wgi.LeastSquaresClassifier().fit(POINTS, AWKWARD * 2), POINTS, AWKWARD * 2, resolution=20, **ax
    ),
}


@pytest.fixture
def ax():
    return Figure(dpi=40).subplots()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", sorted(set(plots.__all__) - {"style"}))
def test_a_plot_draws_any_text_on_the_given_axes_and_changes_no_setting(name, ax):
    before = mpl.rcParams.copy()
    assert CALLS[name](ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="raw")
    assert ax.has_data()
    assert dict.items(mpl.rcParams) == dict.items(before)
    if ax.get_legend():
        assert any("nosuchcommand" in text for text in legend_of(ax))


def test_the_style_has_ten_colours_and_ends_with_its_block():
    before = mpl.rcParams["pdf.fonttype"]
    with plots.style():
        assert len(set(mpl.rcParams["axes.prop_cycle"].by_key()["color"])) == 10
        assert mpl.rcParams["pdf.fonttype"] == 42
    assert mpl.rcParams["pdf.fonttype"] == before != 42


def fonts_in_pdf(figure):
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    return set(re.findall(r"/BaseFont /\w+\+([A-Za-z]+)", pdf.getvalue().decode("latin-1")))


def test_the_width_sets_the_page_and_not_the_type():
    for options, inches in (({}, [3.5, 2.8]), ({"width": 5.5, "height": 2}, [5.5, 2])):
        with plots.style(**options):
            ax = Figure().subplots()
        assert list(ax.figure.get_size_inches()) == inches
        assert (ax.xaxis.label.get_size(), ax.get_xticklabels()[0].get_size()) == (8, 7)


def test_the_users_fonts_and_sizes_stay_unless_others_are_asked_for():
    with mpl.rc_context({"font.family": "serif", "font.size": 11, "legend.fontsize": 6}):
        for options, face, sizes in (
            ({}, "DejaVuSerif", (11, 6)),
            ({"font": "STIXGeneral", "font_size": 9, "math": True}, "STIXGeneral", (9, 8)),
        ):
            with plots.style(**options):
                ax = plots.roc([0, 1], [0, 1], label="$x^2$", ax=Figure().subplots())
                assert fonts_in_pdf(ax.figure) == {face}
            assert (ax.xaxis.label.get_size(), ax.get_legend().get_texts()[0].get_size()) == sizes


def test_a_name_is_mathematics_only_on_request(ax):
    name = r"$\lambda_{\mathrm{largest}} = 10^{-3}$"
    with plots.style(math=True), plots.style():
        plots.det([0, 1], [0, 1], label=name, ax=ax)
        assert plots.confusion([name], [name], ax=Figure().subplots()).get_xticklabels()[0].get_text() == name
        with pytest.raises(ValueError, match=r"the mathematics in .*nosuchcommand"):
            plots.det([0, 1], [0, 1], label=AWKWARD[0], ax=Figure().subplots())
    plots.det([0, 1], [0, 1], label="$5 to $9", ax=ax)
    assert legend_of(ax) == [name, r"\$5 to \$9"]
    assert [curve.get_linestyle() for curve in ax.lines] == ["-", "--"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"width": 0}, "width"), ({"font_size": np.nan}, "font_size"), ({"font": "Nonesuch"}, "not installed")],
)
def test_a_bad_style_is_refused(options, message):
    with pytest.raises(ValueError, match=message), plots.style(**options):
        pass


def test_roc_matches_scikit_learn_with_tied_scores(ax, rng):
    y = rng.choice(["cat", "dog"], 200)
    scores = np.round((y == "cat") + rng.standard_normal(200), 1)
    plots.roc(y, scores, ax=ax, positive="cat", label="mine")
    expected = metrics.roc_curve(y, scores, pos_label="cat", drop_intermediate=False)[:2]
    np.testing.assert_allclose(ax.lines[0].get_data(), expected)
    assert legend_of(ax) == [f"mine (AUC {metrics.roc_auc_score(y == 'cat', scores):.3f})"]


def test_det_of_gaussian_scores_is_a_straight_line(ax):
    noise = norm.ppf(np.linspace(0, 1, 2002)[1:-1])
    plots.det(np.repeat([0, 1], 2000), np.concatenate([noise, noise + 1.5]), ax=ax)
    deviates = ax.transScale.transform(ax.lines[0].get_xydata())
    inside = np.abs(deviates).max(axis=1) < 2
    assert inside.sum() > 2000
    np.testing.assert_allclose(deviates[inside].sum(axis=1), -1.5, atol=0.02)


@pytest.mark.parametrize("classes", [[False, True], [2, 10, 33], [f"class {i:02}" for i in range(24)]])
def test_confusion_counts_match_scikit_learn_and_do_not_overlap(classes, ax, rng):
    truth, predicted = rng.choice(classes, (2, 60))
    plots.confusion(truth, predicted, ax=ax)
    expected = metrics.confusion_matrix(truth, predicted)
    shown = np.zeros_like(expected)
    for text in ax.texts:
        shown[text.get_position()[::-1]] = int(text.get_text())
    np.testing.assert_array_equal(shown, expected)
    ax.figure.set_dpi(150)
    ax.figure.draw_without_rendering()
    for texts in (ax.texts, ax.get_xticklabels(), ax.get_yticklabels()):
        boxes = [text.get_window_extent() for text in texts]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_confusion_keeps_a_class_that_is_only_predicted(ax):
    plots.confusion(["a", "a"], ["a", "b"], ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), [[0.5, 0.5], [0, 0]])


def test_differences_are_in_points_and_filled_only_beyond_their_interval(ax):
    plots.differences(SUMMARY, ax=ax)
    intervals = ax.lines[1::2]
    points = ax.lines[2::2]
    np.testing.assert_allclose([point.get_xdata()[0] for point in points], [0, 10, -2, np.nan])
    np.testing.assert_allclose(intervals[2].get_xdata(), [-6, 2])
    assert [point.get_markerfacecolor() != "white" for point in points] == [False, True, False, False]


@pytest.mark.parametrize(("baseline", "name"), [("$vote$", r"\$vote\$"), (list("aabb"), "the control")])
def test_differences_name_their_baseline(baseline, name, ax):
    plots.differences(SUMMARY.assign(baseline=baseline), ax=ax)
    assert ax.get_xlabel() == f"Accuracy minus {name}'s (points)"


def test_a_lower_rmse_has_the_colour_of_a_higher_accuracy(ax):
    higher = plots.differences(SUMMARY, ax=Figure().subplots()).lines[4]
    summary = SUMMARY.assign(rmse=1.0, difference=-2.0, difference_low=-3.0, difference_high=-1.0)
    lower = plots.differences(summary, ax=ax).lines[4]
    assert lower.get_color() == higher.get_color() and list(lower.get_xdata()) == [-2]


def test_predictions_are_drawn_against_the_truth_on_equal_axes(ax):
    plots.predicted([1e9, 3e9], [2e9, 2.5e9], ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[1e9, 2e9], [3e9, 2.5e9]])
    assert ax.get_xlim() == pytest.approx(ax.get_ylim())


def test_a_path_tells_exact_zeros_from_small_values_and_ignores_the_sign_of_a_head(ax):
    results = results_with([[0], [0], [0], [1]], [[-1e-9], [0], [0], [-1]], [[2], [-3], [0], [1]])
    plots.path([10, 1, 0.1], results, feature_names="abc", ax=ax)
    a, a_zeros, b, b_zeros = ax.lines[:4]
    np.testing.assert_array_equal(a.get_xydata(), [[0.1, 2], [1, 1e-9], [10, 0]])
    np.testing.assert_array_equal(b.get_ydata(), [-3, 0, np.nan])
    assert (list(a_zeros.get_xdata()), list(b_zeros.get_xdata())) == ([10], [1])
    assert legend_of(ax) == ["a", "b"] and ax.get_xscale() == "log"
    assert [text.get_text() for text in ax.child_axes[0].get_xticklabels()] == ["2", "1", "0"]


def test_a_path_with_several_heads_shows_their_norm(ax):
    plots.path([1, 2], results_with([[3, -4], [9, 9]], [[-2], [9]]), ax=ax)
    assert list(ax.lines[0].get_ydata()) == [5, 2]


def test_seeds_are_a_median_in_a_band_and_an_ended_run_keeps_its_last_value(ax):
    seeds = [
        [(1, 1.0, 9.0), (2, 2.0, 2.0)],
        [(1, 2.0, 5.0), (2, 4.0, 3.0)],
        [(1, 1.0, 7.0), (2, 3.0, 4.0)],
        [],
    ]
    (median,) = plots.suboptimality({"a": seeds}, best=1.0, ax=ax).lines
    assert median.get_xydata().tolist() == [[2, 4], [3, 3], [4, 2]]
    corners = set(map(tuple, ax.collections[0].get_paths()[0].vertices.tolist()))
    assert corners == {(2, 1), (3, 1), (4, 1), (2, 6), (3, 4), (4, 3)}


def test_curves_are_measured_against_a_bound_that_closes_and_resist_a_blow_up(ax):
    run = [(1, 0.1, 6.0, 1.0), (2, 0.2, 1e24, None), (3, 0.3, 4.0004, 4.0)]
    (curve,) = plots.suboptimality({"a": run}, ax=ax).lines
    assert curve.get_xydata()[-1] == pytest.approx([0.3, 1e-4]) and "proved bound" in ax.get_ylabel()
    assert ax.get_ylim() == pytest.approx((5e-5, 100))


def test_suboptimality_skips_unusable_rows_and_no_curve_ends_on_a_floor(ax):
    run = [(0, 0.0, np.inf, None), (1, 0.1, 6.0, None), (2, 0.2, np.nan, 1.0), (3, 0.3, 4.0, 1.0)]
    plots.suboptimality({"empty": [], "best": run, "one row": [(1, 0.5, 5.0, None)]}, ax=ax)
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[0.1, 0.5]])
    np.testing.assert_allclose(ax.lines[2].get_xydata(), [[0.5, 0.25]])
    assert "best objective found" in ax.get_ylabel() and legend_of(ax)[1] == "best (lowest, after 0.3 s)"
    other = plots.suboptimality({"first": run, "best": run}, best=2.0, ax=Figure().subplots())
    np.testing.assert_allclose(other.lines[1].get_ydata(), [2, 1])
    assert other.lines[1].get_color() == ax.lines[1].get_color() != ax.lines[2].get_color()


def test_an_unfinished_result_is_not_its_own_reference(ax):
    history = [(1, 0.1, 20.0, 5.0), (2, 0.2, 10.9, 10.0)]
    stopped = SimpleNamespace(history=history, metrics={}, status="time_limit")
    (curve,) = plots.curves({"a": stopped}, y="suboptimality", ax=ax).lines
    assert curve.get_ydata()[-1] == pytest.approx(0.09) and curve.get_marker() == "x"
    other = plots.suboptimality({"a": history}, best=10.9 / 0.95, ax=Figure().subplots())
    assert legend_of(other) == ["a (ends 5% below it)"]


def test_the_profile_counts_unsolved_problems_against_every_solver(ax):
    seconds = pd.DataFrame({"a": [1, 4, np.inf, np.nan], "b": [3, 2, 5, np.inf]})
    a, b = plots.performance_profile(seconds, ax=ax).lines
    np.testing.assert_allclose(a.get_xydata(), [[1, 0.25], [2, 0.5], [6, 0.5]])
    np.testing.assert_allclose(b.get_xydata(), [[1, 0.5], [3, 0.75], [6, 0.75]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plots.suboptimality({"a": [], "b": [(1, 0.1, np.inf, None)]}, best=1.0, ax=ax),
        lambda ax: plots.performance_profile(pd.DataFrame({"a": [np.inf], "b": [np.nan]}), ax=ax),
    ],
)
def test_solver_plots_say_when_there_is_nothing_to_draw(draw, ax):
    draw(ax).figure.draw_without_rendering()
    assert ax.texts[0].get_text().startswith("No ")


def test_an_ellipse_lies_at_the_asked_mahalanobis_distance(ax, rng):
    bag = rng.standard_normal((30, 3)) @ rng.standard_normal((3, 3))
    weights = rng.dirichlet(np.ones(30))
    (ellipse,) = plots.bags([bag], weights=weights, features=(2, 0), n_std=2, ax=ax).patches
    plane = bag[:, [2, 0]]
    edge = ellipse.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]]) - weights @ plane
    covariance = np.cov(plane.T, aweights=weights, ddof=0) * 30 / 29
    np.testing.assert_allclose(np.sum(edge @ np.linalg.inv(covariance) * edge, axis=1), 4)


def test_a_negative_weight_is_hollow_and_an_indefinite_covariance_has_no_ellipse(ax):
    plots.bags([POINTS], weights=[-1, 1, 1, 0], ax=ax)
    hollow = [group for group in ax.collections if not len(group.get_facecolors())]
    np.testing.assert_array_equal(hollow[0].get_offsets(), POINTS[:1])
    assert not ax.patches


def test_the_histogram_keeps_negative_weights_left_of_zero(ax):
    plots.weights([POINTS, POINTS[:2]], [-0.001, 0.0, 0.5, 0.2, -0.4, 1.0], ax=ax)
    assert sum(bar.get_height() for bar in ax.patches if bar.get_x() < 0) == 2
    assert sum(bar.get_height() for bar in ax.patches) == 6


def test_the_hyperplane_is_drawn_where_the_score_is_zero(ax):
    plots.hyperplane([3, 4], -10, ax=ax)
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[0, 0], [1.2, 1.6]])
    np.testing.assert_allclose(ax.texts[0].xy, [1.8, 2.4])
    on_line = (ax.lines[0].get_transform() - ax.transData).transform(ax.lines[0].get_xydata())
    np.testing.assert_allclose(on_line @ [3, 4], 10)


def test_each_point_lies_in_the_region_of_its_predicted_class(ax):
    labels = ["low", "low", "high", "high"]
    plots.decision_regions(wgi.LeastSquaresClassifier().fit(POINTS, labels), POINTS, labels, ax=ax)
    for name, region in zip(legend_of(ax), ax.collections, strict=True):
        assert list(region.get_paths()[0].contains_points(POINTS)) == [label == name for label in labels]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: plots.roc([0, 1, 2], [0, 1, 2], ax=ax), "two classes"),
        (lambda ax: plots.confusion([0, 1], [0], ax=ax), "a prediction for each label"),
        (lambda ax: plots.predicted([0, 1], [0, np.nan], ax=ax), "bag 1"),
        (lambda ax: plots.path([0], results_with([[1], [1]]), ax=ax), "log axis"),
        (lambda ax: plots.path([1, 2], results_with([[1], [1]]), ax=ax), "a value for each"),
        (lambda ax: plots.differences(SUMMARY[["method"]], ax=ax), "no column 'difference'"),
        (lambda ax: plots.performance_profile(pd.DataFrame({"a": [-1]}), ax=ax), "'a' has a negative time"),
        (lambda ax: plots.bags([POINTS], features=(0, 2), ax=ax), "from 0 to 1"),
        (lambda ax: plots.bags([POINTS], [0, 1], ax=ax), "expected 1 labels"),
        (lambda ax: plots.weights([POINTS], np.ones((4, 2)), ax=ax), "one head's weights"),
        (lambda ax: plots.weights([POINTS], [0, 0, np.nan, 0], ax=ax), "instance 2"),
        (lambda ax: plots.hyperplane([0, 0], 1, ax=ax), "not both 0"),
        (lambda ax: plots.decision_regions(None, np.ones((4, 3)), range(4), ax=ax), r"shape \(n, 2\)"),
    ],
)
def test_bad_input_is_refused_before_anything_is_drawn(draw, message, ax):
    with pytest.raises(ValueError, match=message):
        draw(ax)
    assert not ax.has_data()


@pytest.mark.parametrize("times", [(0.02, 0.25), (0.3, 0.4), (0.001, 50.0)])
def test_time_labels_stay_apart_however_short_the_span(times):
    ax = Figure(figsize=(2.5, 2)).subplots()
    plots.suboptimality({"a": [(1, times[0], 2.0, None), (2, times[1], 1.0, None)]}, ax=ax)
    low, high = ax.get_xlim()
    labels = [text for text in ax.get_xticklabels(which="both") if low <= text.get_position()[0] <= high]
    assert len(labels) >= 2
    assert not any(a.overlaps(b) for a, b in combinations([text.get_window_extent() for text in labels], 2))
