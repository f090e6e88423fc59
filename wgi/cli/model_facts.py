"""What the commands say of a fitted model. They import this when they run, since it loads scikit-learn."""

from typing import Any

import pandas as pd

from wgi.cli.output import note, print_table
from wgi.estimators.inspection import task_of, unwrap
from wgi.experiments.tables import number
from wgi.methods.brackets import spelled
from wgi.methods.metrics import METRICS, Metric
from wgi.methods.prediction import score_names
from wgi.methods.training import solve_facts

_CHOICE_COLUMNS = (
    Metric("share", "share %", ".0f", 100),
    Metric("held_out_accuracy", "held-out accuracy %", ".1f", 100),
    Metric("held_out_r2", "held-out R²", ".3f"),
)


def of_fit(model: Any, label_names: list[str] | None) -> dict[str, Any]:
    """What `wgi fit --json` prints."""
    parts = unwrap(model)
    facts: dict[str, Any] = {"task": task_of(model)}
    if facts["task"] == "classification":
        facts["classes"] = model.classes_.tolist()
    else:
        facts["label_names"] = label_names or score_names(model).tolist()
    if hasattr(parts.search, "trials_"):
        facts |= {"chosen": parts.search.best_params_, "trials": parts.search.trials_}
    choices = getattr(parts.steps[-1], "choices_", None)
    return facts | solve_facts(model) | {"bias": parts.bias, "choices": choices}


def show_fit(model: Any) -> None:
    parts = unwrap(model)
    if solved := solve_facts(model):
        shown = (f"{name} {value:.4g}" for name, value in solved.items() if isinstance(value, int | float))
        note(f"{solved['status']}: {', '.join(shown)}")
    if trials := getattr(parts.search, "trials_", None):
        table = {"settings": [spelled(trial["settings"]) for trial in trials]}
        print_table(pd.DataFrame(table | _columns(trials, METRICS[task_of(model)], "held-out ")))
        note(f"chose {spelled(parts.search.best_params_)}")
    if choices := getattr(parts.steps[-1], "choices_", None):
        table = {"part": [choice["part"] for choice in choices]} | _columns(choices, _CHOICE_COLUMNS)
        table["settings"] = [_rounded(choice["settings"]) for choice in choices]
        print_table(pd.DataFrame(table))
    show_sign(model)


def show_sign(model: Any) -> None:
    if task_of(model) == "classification" and len(model.classes_) == 2:
        note(f"a score of 0 or more means {model.classes_.tolist()[1]!r}")
    if getattr(model, "false_positive_rate", None) is not None:
        note(f"bias {model.bias_:.6g}, with {model.positive!r} as the positive class")


def _rounded(settings: dict[str, float]) -> str:
    return ", ".join(f"{key} {value:.3g}" for key, value in settings.items())


def _columns(
    rows: list[dict[str, Any]], metrics: tuple[Metric, ...], prefix: str = ""
) -> dict[str, list[str]]:
    """Those of the `metrics` that the `rows` have, formatted."""
    known = [one for one in metrics if rows[0].get(one.name) is not None]
    return {prefix + one.title: [number(row[one.name], one.form, one.scale) for row in rows] for one in known}
