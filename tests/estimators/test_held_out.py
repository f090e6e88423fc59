"""The one source of held-out scores, on a path whose models are means of the targets."""

import numpy as np
import pytest

from wgi.core.targets import Targets
from wgi.estimators.held_out import best_on_path, held_out_scores
from wgi.estimators.training import Training
from wgi.estimators.validation import tuning_folds

Y = np.arange(24.0) ** 2
GROUPS = np.arange(24) // 3
WEIGHTS = np.arange(24.0) % 4
DATA = Training.of(np.arange(24), Targets.of(Y, 24, "regression"), WEIGHTS, GROUPS)
FOLDS = tuning_folds(DATA.targets, DATA.groups, 0)


def shifted_means(shifts, folds, fitted):
    def path(fold):
        for shift in shifts:
            fitted.append(shift)
            yield shift, np.average(DATA.targets.values, weights=fold.inside(DATA.costs)) + shift

    return held_out_scores(DATA, folds, map(path, folds))


def test_each_bag_is_scored_without_its_group_and_one_split_scores_only_its_own():
    (whole,), (split,) = (shifted_means([0], folds, []) for folds in (FOLDS, FOLDS[:1]))
    for fold in FOLDS:
        others = ~np.isin(GROUPS, DATA.groups[fold.test])
        np.testing.assert_allclose(whole.scores[fold.test], np.average(Y[others], weights=WEIGHTS[others]))
    scores, targets, costs = split.tested
    bags = DATA.X[FOLDS[0].test]
    np.testing.assert_array_equal(scores, whole.scores[FOLDS[0].test])
    assert targets.values.tolist() == Y[bags].tolist() and costs.tolist() == WEIGHTS[bags].tolist()


@pytest.mark.parametrize(
    ("options", "chosen", "n_tried"),
    [
        ({"patience": np.inf}, 1, 7),
        ({}, 8, 3),
        ({"is_flat": lambda candidate, best: candidate.place == 2}, 5, 5),
        ({"patience": 2}, 5, 6),
        ({"least_gain": 0.2}, 9, 2),
        ({"is_trivial": lambda candidate: candidate.place == 1}, 5, 5),
    ],
)
def test_a_path_is_fitted_only_while_its_loss_falls(options, chosen, n_tried):
    shifts = [9, 8, 8.5, 5, 6, 7, 1]
    fitted = []
    options = {"patience": 1} | options
    best, losses = best_on_path(shifted_means(shifts, FOLDS, fitted), lambda one: one.models[0], **options)
    assert best.models == (chosen,) * 4 and losses == shifts[:n_tried] and len(fitted) == 4 * n_tried


def test_without_folds_nothing_is_chosen():
    assert best_on_path(shifted_means([1], [], []), lambda one: 0.0) == (None, [])
