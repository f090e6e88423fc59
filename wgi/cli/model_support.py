"""The work that `fit`, `predict` and `explain` share: a model's data, its bias, and the notes on it.

The commands import it when they run, since it loads scikit-learn.
"""

from typing import Any

import pandas as pd

from wgi.cli.options import ReadOptions
from wgi.cli.output import note, print_table
from wgi.core._engine.process_state import recording_warnings
from wgi.core.errors import InputError, warn
from wgi.estimators.base import n_outputs, task_of
from wgi.experiments.evaluate.metrics import columns_of
from wgi.experiments.tables import number
from wgi.io.options import Options
from wgi.io.reading import read_with
from wgi.methods.alignment import columns_like, spelled_like, usual_positive
from wgi.methods.brackets import spelled
from wgi.methods.metrics import METRICS, Metric, matrix_metrics
from wgi.methods.prediction import for_model, parts_of

_CHOICE_COLUMNS = (
    Metric("share", "share %", ".0f", 100),
    Metric("held_out_accuracy", "held-out accuracy %", ".1f", 100),
    Metric("held_out_r2", "held-out R²", ".3f"),
)


def data_for(model: Any, source: str, reading: ReadOptions) -> Any:
    """`source`, with its labels read for the model's task. Spare columns with its label names are labels."""
    task = task_of(model)
    if reading.get("task", task) != task:
        raise InputError(f"the model was fitted for {task}, so --task cannot be {reading['task']}")
    if task == "classification":
        return for_model(read_for(model, source, reading), model)
    reading = reading | {"task": task}
    with recording_warnings() as warned:
        dataset = read_for(model, source, reading)
        names = getattr(model, "label_names_", None)
    unused = set(dataset.feature_names or ()) - set(getattr(model, "feature_names_", None) or ())
    has_spare = dataset.bags.n_features > model.n_features_in_
    if dataset.labels is None and names and has_spare and unused.issuperset(names):
        try:
            dataset = read_for(model, source, reading | {"label_column": names})
            # The first reading's notes, such as on features that look like labels, no longer hold.
            warned.clear()
        except ValueError as error:
            # The columns may hold placeholders, and the predictions stand without them.
            note(f"warning: the model's label columns are not read as labels, since {error}")
    for category, message in warned:
        warn(message, category)
    return for_model(dataset, model)


def read_for(model: Any, source: str, reading: ReadOptions) -> Any:
    names = frozenset(getattr(model, "feature_names_", None) or ())
    return read_with(source, Options(**reading, model_features=names))


def note_scores(model: Any, dataset: Any, table: Any) -> None:
    """How good the predictions in `table` are, on each part of the data's split."""
    task = task_of(model)
    try:
        if task != "classification":
            truth = columns_like(dataset, task, getattr(model, "label_names_", None), n_outputs(model))
        elif dataset.labels.size > len(table):
            raise InputError(f"{dataset.name} has several labels a bag and the model one class")
        else:
            truth = spelled_like(dataset.labels.ravel(), model.classes_, dataset.name)
    except ValueError as error:
        # The predictions stand without the labels.
        return note(f"warning: the predictions are not scored, since {error}")
    for part, chosen in parts_of(dataset).items():
        own = table[chosen]
        total = chosen.sum()
        if task == "classification":
            right = (truth[chosen] == own["prediction"].to_numpy(str)).sum()
            where = part and f" on the {part} part"
            note(f"accuracy{where}: {right / total:.1%} ({right:,} of {total:,} bags)")
        else:
            found = matrix_metrics(task, truth[chosen], *columns_of(own)[1:])
            figures = ", ".join(f"{one.title} {number(found[one.name], one.form)}" for one in METRICS[task])
            note(f"{figures} on {total:,} bags{part and f' of the {part} part'}")


def print_trials(tuned: Any, task: str) -> None:
    table = {"settings": [spelled(trial["settings"]) for trial in tuned.trials_]}
    print_table(pd.DataFrame(table | _columns(tuned.trials_, METRICS[task], "held-out ")))
    note(f"chose {spelled(tuned.best_params_)}")


def print_choices(choices: list[dict[str, Any]]) -> None:
    table = {"part": [choice["part"] for choice in choices]} | _columns(choices, _CHOICE_COLUMNS)
    settings = [", ".join(f"{key} {value:.3g}" for key, value in one["settings"].items()) for one in choices]
    print_table(pd.DataFrame(table | {"settings": settings}))


def _columns(
    rows: list[dict[str, Any]], metrics: tuple[Metric, ...], prefix: str = ""
) -> dict[str, list[str]]:
    """Those of the `metrics` that the `rows` have, formatted."""
    known = [one for one in metrics if rows[0].get(one.name) is not None]
    return {prefix + one.title: [number(row[one.name], one.form, one.scale) for row in rows] for one in known}


def bias_options(
    bias: float | None, rate: float | None, positive: str | None, task: str, labels: Any
) -> dict[str, Any]:
    if task != "classification" and (bias, rate, positive) != (None, None, None):
        raise InputError(f"--bias, --target-fpr and --positive need two classes, but the task is {task}")
    if bias is not None and rate is not None:
        raise InputError("give --bias or --target-fpr, not both")
    if rate is not None:
        return {"false_positive_rate": rate, "positive": positive or usual_positive(labels)}
    if positive is not None:
        raise InputError("--positive needs --target-fpr")
    return {} if bias is None else {"bias": bias}


def solve_facts(last: Any) -> dict[str, Any]:
    """How the joint problem was solved, and at which settings if the model chose them."""
    if (result := getattr(last, "result_", None)) is None:
        return {}
    names = ("C", "ridge", "strength", "path")
    chosen = {name: getattr(last, f"{name}_") for name in names if hasattr(last, f"{name}_")}
    n_heads = result.n_heads * bool(result.w.any())
    return chosen | {"status": result.status.value, "heads": n_heads, "gap": result.gap}


def sign_note(model: Any) -> None:
    if task_of(model) == "classification" and len(model.classes_) == 2:
        note(f"a score of 0 or more means {model.classes_.tolist()[1]!r}")
    if getattr(model, "false_positive_rate", None) is not None:
        note(f"bias {model.bias_:.6g}, with {model.positive!r} as the positive class")


def training_part(whole: Any) -> Any:
    part = whole.training_part()
    if part is not whole:
        n_left = len(whole.bags) - len(part.bags)
        note(f"using the {len(part.bags):,} training bags of {whole.name}, and not the other {n_left:,}")
    return part
