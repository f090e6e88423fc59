"""`wgi fit`, `wgi predict` and `wgi explain`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import wgi
from wgi.cli import options
from wgi.cli.options import (
    Classifier,
    Data,
    Force,
    IgnoreProvenance,
    InnerFolds,
    Json,
    MetricName,
    Ordered,
    ReadOptions,
    Scheduler,
    Seed,
    Settings,
    SharedGroups,
    Tune,
)
from wgi.cli.output import emit_rows, note, print_json, progress_bar
from wgi.core.errors import InputError
from wgi.io.files import atomic_path

_PICTURES = (".png", ".pdf", ".svg")
_BAGS_DRAWN = 6

Model = Annotated[Path, Argument(metavar="MODEL", help="A file from wgi fit or wgi.save.")]
Output = Annotated[Path | None, Option("--output", "-o", help="A file, instead of standard output.")]
BiasValue = Annotated[float | None, Option(metavar="B", help="For two classes: add B to the score.")]
TargetRate = Annotated[
    float | None,
    Option(
        "--target-fpr",
        help="For two classes: choose B for this false-positive rate on held-out training folds.",
    ),
]
Positive = Annotated[
    str | None,
    Option(metavar="LABEL", help="The positive class for --target-fpr; by default the greater."),
]


def fit(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Annotated[str, Option("--method", "-m", help=options.METHOD_HELP)] = "auto",
    ordered: Ordered = False,
    classifier: Classifier = None,
    settings: Settings = None,
    tune: Tune = None,
    inner_folds: InnerFolds = 5,
    metric: MetricName = None,
    bias: BiasValue = None,
    target_fpr: TargetRate = None,
    positive: Positive = None,
    seed: Seed = 0,
    force: Force = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model and save it. Data with a split of its own is trained on its training part."""
    from wgi.cli import model_facts
    from wgi.io.outputs import MODEL, check_file
    from wgi.methods.training import Bias, fitted_method, training_part

    check_file(output, MODEL, options.input_files(reading, data), force=force)
    params = options.method_params(settings, classifier)
    grid = options.tuning_grid(tune)
    dataset = training_part(wgi.read(data, **reading))
    with wgi.distribute(scheduler), progress_bar(f"Fitting {method}"):
        model = fitted_method(
            dataset,
            method,
            params,
            ordered=ordered,
            seed=seed,
            tune=grid,
            inner_folds=inner_folds,
            metric=metric,
            bias=Bias(bias, target_fpr, positive),
        )
    wgi.save(model, output, feature_names=dataset.feature_names, label_names=dataset.label_names)
    if as_json:
        facts = {"model": str(output), "method": method, "bags": len(dataset.bags)}
        print_json(facts | model_facts.of_fit(model, dataset.label_names))
    else:
        model_facts.show_fit(model)
        note(f"fitted {method} on {len(dataset.bags):,} bags, and wrote {output}")


def predict(
    model_file: Model,
    data: Data,
    output: Output = None,
    bias: BiasValue = None,
    target_fpr: TargetRate = None,
    positive: Positive = None,
    train: Annotated[str | None, Option(metavar="DATA", help="The training data, for --target-fpr.")] = None,
    shared_groups: SharedGroups = False,
    ignore_provenance: IgnoreProvenance = False,
    force: Force = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write CSV with a row a bag: its id, prediction and scores. With labels, also say how good they are."""
    from wgi.cli.model_facts import show_sign
    from wgi.io.outputs import PREDICTIONS
    from wgi.methods.prediction import data_for, prediction_table, score_notes
    from wgi.methods.training import Bias, with_bias

    _check_table(output, PREDICTIONS, options.input_files(reading, model_file, data, train), force)
    if (target_fpr is None) != (train is None):
        raise InputError("--target-fpr and --train DATA go together here; or give --target-fpr to wgi fit")
    model = wgi.load(model_file)
    dataset = data_for(model, data, reading, ignore_provenance=ignore_provenance)
    training = None
    if train is not None:
        alike = options.for_second_source(reading, data, train)
        training = data_for(model, train, alike, ignore_provenance=ignore_provenance)
    with wgi.distribute(scheduler):
        model = with_bias(model, Bias(bias, target_fpr, positive), training)
        table = prediction_table(model, dataset)
    emit_rows([table], output, as_json)
    show_sign(model)
    for line in score_notes(model, dataset, table, shared_groups=shared_groups):
        note(line)


def explain(
    model_file: Model,
    data: Data,
    output: Output = None,
    as_json: Json = False,
    *,
    top: Annotated[
        int | None, Option(min=1, metavar="K", help="Only each bag's K most important instances.")
    ] = None,
    toward: Annotated[
        str | None, Option(metavar="LABEL", help="The class, label or target to rank and draw for.")
    ] = None,
    bag: Annotated[list[str] | None, Option(metavar="ID", help="Only this bag; may be repeated.")] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw the --bag bags, or the six that score highest: PNG, PDF or SVG."),
    ] = None,
    over: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A carried column to draw over: a time, or twice for x and y."),
    ] = None,
    shared_groups: SharedGroups = False,
    ignore_provenance: IgnoreProvenance = False,
    force: Force = False,
    reading: ReadOptions,
) -> None:
    """Write CSV with a row an instance: its weight, its share of the score, and its carried columns."""
    from wgi.io.outputs import EXPLANATIONS, PLOT, check_file
    from wgi.methods.instance_tables import Explainer, with_bags
    from wgi.methods.prediction import data_for

    inputs = options.input_files(reading, model_file, data)
    _check_table(output, EXPLANATIONS, inputs, force)
    if plot is None and over:
        raise InputError("--over needs --plot")
    if plot is not None:
        if plot.suffix.lower() not in _PICTURES:
            raise InputError(f"cannot write {plot}: its suffix must be {', '.join(_PICTURES)}")
        if output is not None and plot.resolve() == output.resolve():
            raise InputError(f"--plot and --output are both {plot}")
        check_file(plot, PLOT, inputs, force=force)
    model = wgi.load(model_file)
    dataset = data_for(model, data, reading, ignore_provenance=ignore_provenance)
    explainer = Explainer(model, dataset, toward)
    if bag:
        explainer = Explainer(model, with_bags(dataset, bag), explainer.toward)
    notes: list[str] = []
    with ExitStack() as stack:
        if plot is not None:
            # The picture takes its place only once the table is written too.
            _draw(explainer, bool(bag), over or [], stack.enter_context(atomic_path(plot)))
        emit_rows(explainer.tables(top, notes, shared_groups=shared_groups), output, as_json)
    for line in notes:
        note(line)
    if top is not None and explainer.toward is not None:
        note(f"instances are ranked toward {explainer.toward!r}; --toward chooses another")
    if plot is not None:
        note(f"wrote {plot}")


def _check_table(output: Path | None, kind: Any, inputs: list[Any], force: bool) -> None:
    from wgi.io.outputs import check_file

    if output is None:
        return
    if output.suffix.lower() in (".parquet", ".xlsx", ".npz", ".tsv", ".gz", ".bz2", ".xz", ".zip"):
        raise InputError(f"cannot write {output}: this command writes CSV, or JSON with --json")
    check_file(output, kind, inputs, force=force)


def _draw(explainer: Any, are_chosen: bool, over: list[str], path: Path) -> None:
    import numpy as np

    from wgi.datasets.dataset import ids_of
    from wgi.io.outputs import PLOT_CREATOR
    from wgi.plots.instances import MOST_PANELS, importance_figure
    from wgi.plots.theme import style

    n_bags = len(explainer.data.bags)
    if are_chosen and n_bags > MOST_PANELS:
        raise InputError(f"--plot draws at most {MOST_PANELS} bags, not {n_bags}")
    bags = np.arange(n_bags) if are_chosen else explainer.strongest_bags(_BAGS_DRAWN)
    run = explainer.explained(bags)
    with style():
        named = replace(run.data, ids=ids_of(explainer.data)[bags])
        figure = importance_figure(named, run.ranked(), run.toward, over)
        figure.savefig(path, metadata={"Creator": PLOT_CREATOR})
