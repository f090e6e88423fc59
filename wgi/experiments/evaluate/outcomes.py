"""One method's outcome on one fold, and the rows from which a stopped comparison resumes."""

import builtins
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from wgi.core._engine.compiled import working_seconds
from wgi.core._engine.limits import TooLargeError
from wgi.core._engine.process_state import Warned, recording_warnings
from wgi.core.bags import Bags
from wgi.core.errors import InputError, placed, warn
from wgi.core.targets import Targets
from wgi.core.types import Array
from wgi.datasets.dataset import ids_of
from wgi.estimators.base import Estimator, ScoringClassifier
from wgi.estimators.copies import join_copies
from wgi.estimators.inspection import class_scores, decide, final_step, holds_out, unwrap
from wgi.estimators.routing import fit_with_groups
from wgi.experiments.evaluate.design import Design
from wgi.experiments.evaluate.folds import Fold
from wgi.experiments.evaluate.methods import Entry, without_folders
from wgi.experiments.evaluate.metrics import fold_metrics
from wgi.experiments.row_store import append_row, finished_rows
from wgi.methods.alignment import as_y
from wgi.methods.brackets import spelled
from wgi.methods.metrics import class_probabilities
from wgi.methods.pipeline import MethodPipeline
from wgi.methods.prediction import named_columns
from wgi.solvers import SolverWarning

# A row is taken up only by the code that wrote it, so rows of other versions are passed over.
FOLDS_VERSION = 3
_CATEGORIES = vars(builtins) | {kind.__name__: kind for kind in (ConvergenceWarning, SolverWarning)}


class Outcome(NamedTuple):
    row: dict[str, Any]
    predictions: pd.DataFrame
    warned: Warned


def outcome_of(title: str, entry: Entry, design: Design, fold: Fold) -> Outcome | TooLargeError:
    """Fit a copy of the entry's model on the fold's training bags, and test it."""
    inside = design.train.subset(fold.train)
    outside = design.tested.bags[fold.test]
    truth = design.truth[fold.test]
    targets = design.targets
    y = as_y(targets[fold.train])
    with recording_warnings() as warned:
        try:
            started = working_seconds()
            groups = inside.groups
            if not isinstance(entry.model, Estimator | MethodPipeline) and holds_out(entry.model):
                # Another library's search would not know the copies of a bag.
                groups = join_copies(inside.bags, groups)
            model = fit_with_groups(clone(entry.model), inside.bags, y, groups)
            seconds = working_seconds() - started
            if targets.task == "classification":
                columns = _predicted_classes(model, outside, truth, targets)
            else:
                columns = _predicted_columns(model, outside, truth, targets)
        except TooLargeError as error:
            return error
        except ValueError as error:
            raise placed(error, f"{title}, in fold {fold.fold}") from error
    place = {"method": title, "repeat": fold.repeat, "fold": fold.fold}
    keys = {"bag": ids_of(design.tested)[fold.test].astype(str)}
    if design.units is not None:
        keys["group"] = design.units[fold.test].astype(str)
    predictions = pd.DataFrame(place | keys | columns)
    row = place | {"n_train": len(fold.train), "n_test": len(fold.test)}
    row |= fold_metrics(targets.task, predictions) | {"fit_seconds": seconds}
    if chosen := getattr(unwrap(model).search, "best_params_", None):
        row["chosen"] = without_folders(spelled(chosen))
    return Outcome(row, predictions, warned)


def _predicted_classes(model: Any, bags: Bags, truth: Array, targets: Targets) -> dict[str, Array]:
    classes = np.asarray(model.classes_).astype(str)
    absent = np.setdiff1d(np.intersect1d(truth, targets.names.astype(str)), classes).tolist()
    if absent:
        warn(f"No bag of class {absent[0]!r} was left to train on.")
    scores = class_scores(model, bags)
    if isinstance(final_step(model), ScoringClassifier):
        predicted = classes[decide(scores)]
    else:
        predicted = np.asarray(model.predict(bags)).astype(str)
    columns = {"label": truth, "prediction": predicted}
    # Two classes have one score, which is the later class's.
    for name, column in zip(classes[-scores.shape[1] :], scores.T, strict=True):
        columns[f"score_{name}"] = column
    if (probabilities := class_probabilities(model, bags)) is not None:
        columns |= named_columns("probability", probabilities, classes)
    return columns


def _predicted_columns(model: Any, bags: Bags, truth: Array, targets: Targets) -> dict[str, Array]:
    found = {"label": truth, "prediction": np.asarray(model.predict(bags)).reshape(len(bags), -1)}
    if targets.task == "multilabel":
        found["score"] = class_scores(model, bags)
    is_scored = ~np.isnan(truth[0])
    columns: dict[str, Array] = {}
    for kind, values in found.items():
        if values.shape != truth.shape or (kind == "prediction" and not np.isfinite(values).all()):
            raise InputError(f"the model must give {truth.shape[1]} finite {kind}s for each bag")
        columns |= named_columns(kind, values[:, is_scored], targets.names[is_scored])
    return columns


def store_outcome(path: Path, run: str, outcome: Outcome) -> None:
    columns = [(name, str(own.dtype), list(map(_strict, own))) for name, own in outcome.predictions.items()]
    warned = [(category.__name__, message) for category, message in outcome.warned]
    stored = {"run": run, "row": outcome.row, "warned": warned, "predictions": columns}
    append_row(path, {"format": FOLDS_VERSION} | stored)


def _strict(value: Any) -> Any:
    """JSON has no infinite score, but a column of floats reads one back from text."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def stored_outcomes(path: Path, runs: list[str]) -> dict[int, Outcome]:
    """By position among `runs`. Rows of other data or settings are left alone."""
    stored = {row.get("run"): row for row in finished_rows(path, FOLDS_VERSION)}
    try:
        return {position: _restored(stored[run]) for position, run in enumerate(runs) if run in stored}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged ({type(error).__name__} {error}): start again with --rerun"
        ) from None


def _restored(stored: dict[str, Any]) -> Outcome:
    return Outcome(
        {name: np.nan if value is None else value for name, value in stored["row"].items()},
        pd.DataFrame({name: pd.Series(values).astype(kind) for name, kind, values in stored["predictions"]}),
        [(_CATEGORIES.get(name, UserWarning), message) for name, message in stored["warned"]],
    )
