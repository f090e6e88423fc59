"""`wgi fit`, `wgi predict` and `wgi explain`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import wgi
from wgi.cli import options
from wgi.cli.options import Classifier, Data, Json, Ordered, ReadOptions, Scheduler, Seed, Settings
from wgi.cli.output import emit_rows, note, print_json, print_table, progress_bar

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from wgi fit or wgi.save.")]
Output = Annotated[
    Path | None, typer.Option("--output", "--out", "-o", help="A file, instead of standard output.")
]
Bias = Annotated[float | None, typer.Option(metavar="B", help="For two classes: add B to the score.")]
TargetRate = Annotated[
    float | None,
    typer.Option(
        "--target-fpr",
        "--fpr",
        help="For two classes: choose B for this false-positive rate on held-out training folds.",
    ),
]
Positive = Annotated[
    str | None,
    typer.Option(metavar="LABEL", help="The positive class for --target-fpr; by default the greater."),
]


def fit(
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "--out", "-o", metavar="MODEL", help="The file to write.")
    ],
    method: Annotated[str, typer.Option("--method", "-m", help=options.METHOD_HELP)] = "auto",
    ordered: Ordered = False,
    classifier: Classifier = None,
    settings: Settings = None,
    bias: Bias = None,
    target_fpr: TargetRate = None,
    positive: Positive = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    as_json: Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model and save it. Data with a split of its own is trained on its training part."""
    import pandas as pd

    from wgi.estimators.biased import fit_with_groups
    from wgi.experiments.tables import number

    options.check_output(output, reading, data)
    params = {"ordered": ordered, "random_state": seed, "task": reading.get("task")} | options.method_params(
        settings, classifier
    )
    model = wgi.make_method(method, **params)
    dataset = _training_data(data, reading)
    if biasing := _bias_options(bias, target_fpr, positive, dataset.require_labels()):
        model = wgi.BiasedClassifier(model, random_state=seed, **biasing)
    with wgi.distribute(scheduler), progress_bar(f"Fitting {method}"):
        fit_with_groups(model, dataset.bags, dataset.require_labels(), dataset.groups)
    _require_solved(model, output)
    wgi.save(model, output, feature_names=dataset.feature_names)

    choices = getattr(getattr(model, "estimator_", model), "choices_", None)
    facts = {
        "model": str(output),
        "method": method,
        "bags": len(dataset.bags),
        "classes": model.classes_.tolist(),
    }
    if as_json:
        return print_json(facts | {"bias": getattr(model, "bias_", 0.0), "choices": choices})
    if choices:
        lines = [
            (
                c["part"],
                number(c["share"], ".0f", 100),
                number(c["held_out_accuracy"], ".1f", 100),
                _settings(c),
            )
            for c in choices
        ]
        print_table(pd.DataFrame(lines, columns=["part", "share %", "held-out accuracy %", "settings"]))
    _sign_note(model)
    note(f"fitted {method} on {len(dataset.bags):,} bags, and wrote {output}")


def predict(
    model_file: Model,
    data: Data,
    output: Output = None,
    bias: Bias = None,
    target_fpr: TargetRate = None,
    positive: Positive = None,
    train: Annotated[
        str | None, typer.Option(metavar="DATA", help="The training data, for --target-fpr.")
    ] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write CSV with a row a bag: its id, prediction and scores. With labels, also report the accuracy."""
    from wgi.methods.prediction import accuracies, for_model, prediction_table, with_bias

    options.check_table_output(output)
    options.check_output(output, reading, model_file, data, train)
    if (target_fpr is None) != (train is None):
        raise ValueError("--target-fpr and --train DATA go together here; or give --target-fpr to wgi fit")
    model = wgi.load(model_file)
    dataset = for_model(wgi.read(data, **reading), model)
    with wgi.distribute(scheduler):
        if biasing := _bias_options(bias, target_fpr, positive, model.classes_):
            training = None
            if train is not None:
                training = for_model(
                    _training_data(train, options.for_second_source(reading, data, train)), model
                )
            model = with_bias(model, training, **biasing)
        table = prediction_table(model, dataset)
    emit_rows([table], output, as_json)
    _sign_note(model)
    for part, (right, total) in accuracies(table["prediction"].to_numpy(), dataset, model.classes_).items():
        note(f"accuracy{part and f' on the {part} part'}: {right / total:.1%} ({right:,} of {total:,} bags)")


def explain(
    model_file: Model, data: Data, output: Output = None, as_json: Json = False, *, reading: ReadOptions
) -> None:
    """Write CSV with a row an instance: its weight and, where the score is a sum, its share of the score."""
    from wgi.methods.prediction import explanation_tables, for_model

    options.check_table_output(output)
    options.check_output(output, reading, model_file, data)
    model = wgi.load(model_file)
    emit_rows(explanation_tables(model, for_model(wgi.read(data, **reading), model)), output, as_json)


def _bias_options(
    bias: float | None, rate: float | None, positive: str | None, labels: Any
) -> dict[str, Any]:
    from wgi.methods.alignment import usual_positive

    if bias is not None and rate is not None:
        raise ValueError("give --bias or --target-fpr, not both")
    if rate is not None:
        return {"false_positive_rate": rate, "positive": positive or usual_positive(labels)}
    if positive is not None:
        raise ValueError("--positive needs --target-fpr")
    return {} if bias is None else {"bias": bias}


def _require_solved(model: Any, output: Path) -> None:
    from wgi.solvers.result import Status

    inner = getattr(model, "estimator_", model)
    result = getattr(inner.steps[-1][1] if hasattr(inner, "steps") else inner, "result_", None)
    if result is not None and result.status in (Status.FAILED, Status.INFEASIBLE, Status.NO_FEASIBLE_POINT):
        raise ValueError(f"the solver ended with the status {result.status}, so {output} was not written")


def _sign_note(model: Any) -> None:
    if len(model.classes_) == 2:
        note(f"a score of 0 or more means {model.classes_.tolist()[1]!r}")
    if getattr(model, "false_positive_rate", None) is not None:
        note(f"bias {model.bias_:.6g}, with {model.positive!r} as the positive class")


def _training_data(source: str, reading: ReadOptions) -> Any:
    whole = wgi.read(source, **reading)
    part = whole.training_part()
    if part is not whole:
        note(f"using the {len(part.bags):,} training bags of {whole.name}, without its test part")
    return part


def _settings(choice: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:.3g}" for name, value in choice["settings"].items())
