"""`wgi fit`, `wgi predict` and `wgi explain`."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import wgi
from wgi.cli import options
from wgi.cli.options import Classifier, Data, Json, Ordered, ReadOptions, Scheduler, Seed, Settings
from wgi.cli.output import emit_rows, note, print_json, progress_bar
from wgi.core.errors import InputError
from wgi.io.files import atomic_path
from wgi.methods.brackets import listed_values, variants

Model = Annotated[Path, Argument(metavar="MODEL", help="A file from wgi fit or wgi.save.")]
Output = Annotated[Path | None, Option("--output", "--out", "-o", help="A file, instead of standard output.")]
Bias = Annotated[float | None, Option(metavar="B", help="For two classes: add B to the score.")]
TargetRate = Annotated[
    float | None,
    Option(
        "--target-fpr",
        "--fpr",
        help="For two classes: choose B for this false-positive rate on held-out training folds.",
    ),
]
Positive = Annotated[
    str | None,
    Option(metavar="LABEL", help="The positive class for --target-fpr; by default the greater."),
]
Tune = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUES", help="Choose among values, such as C=0.1,1,10, inside the training data."),
]
InnerFolds = Annotated[int, Option(min=2, help="The folds on which --tune chooses.")]
MetricName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="What --tune and a comparison go by: accuracy, balanced_accuracy or auc; for several labels "
        "auc, average_precision or hamming_loss; for numbers rmse, mae or r2. The first by default.",
    ),
]


def tuning_grid(given: list[str] | None) -> dict[str, list[Any]]:
    grid = {}
    for text in given or []:
        key, _, values = (part.strip() for part in text.partition("="))
        if not (key and values) or re.search(r",\s*\w+\s*=", values):
            raise InputError(f"--tune takes one KEY=VALUE,VALUE and may be repeated, not {text!r}")
        if key in grid:
            raise InputError(f"--tune names {key} twice: give all of its values at once")
        grid[key] = listed_values(key, values)
    return grid


def fit(
    data: Data,
    output: Annotated[Path, Option("--output", "--out", "-o", metavar="MODEL", help="The file to write.")],
    method: Annotated[str, Option("--method", "-m", help=options.METHOD_HELP)] = "auto",
    ordered: Ordered = False,
    classifier: Classifier = None,
    settings: Settings = None,
    tune: Tune = None,
    inner_folds: InnerFolds = 5,
    metric: MetricName = None,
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
    from wgi.cli import model_support as support
    from wgi.estimators.base import unwrap
    from wgi.estimators.validation import fit_with_groups
    from wgi.methods.alignment import as_y, targets_of
    from wgi.methods.metrics import metric_of, warn_of_imbalance
    from wgi.methods.named import checked_method_name

    options.check_output(output, reading, data)
    named = variants(method)[0]
    checked_method_name(named.name)
    params = options.method_params(settings, classifier)
    grid = tuning_grid(tune)
    dataset = support.training_part(wgi.read(data, **reading))
    targets = targets_of(dataset, named.options.get("task", params.pop("task", None)))
    if metric is None and grid:
        warn_of_imbalance(targets)
    elif metric is not None and not grid:
        note(f"warning: --metric {metric_of(targets.task, metric).name} has no effect without --tune")
    usual = {"ordered": ordered, "random_state": seed}
    params = {key: value for key, value in usual.items() if key not in grid} | params | {"task": targets.task}
    model = wgi.make_method(method, tune=grid, inner_folds=inner_folds, metric=metric, **params)
    if biasing := support.bias_options(bias, target_fpr, positive, targets.task, targets.names):
        model = wgi.BiasedClassifier(model, random_state=seed, **biasing)
    with wgi.distribute(scheduler), progress_bar(f"Fitting {method}"):
        fit_with_groups(model, dataset.bags, as_y(targets), dataset.groups)
    (*_, last), added, search = unwrap(model)
    solved = support.solve_facts(last)
    choices = getattr(last, "choices_", None)
    if solved.get("status") in ("failed", "infeasible", "no_feasible_point"):
        raise InputError(f"the solver ended with the status {solved['status']}, so {output} was not written")
    has_classes = targets.task == "classification"
    label_names = None if has_classes else dataset.label_names
    model.provenance_ = dataset.provenance
    wgi.save(model, output, feature_names=dataset.feature_names, label_names=label_names)

    facts = {"model": str(output), "method": method, "bags": len(dataset.bags), "task": targets.task}
    facts["classes" if has_classes else "label_names"] = targets.names.tolist()
    if grid:
        facts |= {"chosen": search.best_params_, "trials": search.trials_}
    if as_json:
        return print_json(facts | solved | {"bias": added, "choices": choices})
    if solved:
        shown = (f"{name} {value:.4g}" for name, value in solved.items() if isinstance(value, int | float))
        note(f"{solved['status']}: {', '.join(shown)}")
    if grid:
        support.print_trials(search, targets.task)
    if choices:
        support.print_choices(choices)
    support.sign_note(model)
    note(f"fitted {method} on {len(dataset.bags):,} bags, and wrote {output}")


def predict(
    model_file: Model,
    data: Data,
    output: Output = None,
    bias: Bias = None,
    target_fpr: TargetRate = None,
    positive: Positive = None,
    train: Annotated[str | None, Option(metavar="DATA", help="The training data, for --target-fpr.")] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write CSV with a row a bag: its id, prediction and scores. With labels, also say how good they are."""
    from wgi.cli import model_support as support
    from wgi.estimators.base import task_of
    from wgi.methods.prediction import for_model, prediction_table, with_bias

    options.check_table_output(output, reading, model_file, data, train)
    if (target_fpr is None) != (train is None):
        raise InputError("--target-fpr and --train DATA go together here; or give --target-fpr to wgi fit")
    model = wgi.load(model_file)
    dataset = support.data_for(model, data, reading)
    task = task_of(model)
    biasing = support.bias_options(bias, target_fpr, positive, task, getattr(model, "classes_", None))
    with wgi.distribute(scheduler):
        if biasing:
            training = None
            if train is not None:
                whole = support.read_for(model, train, options.for_second_source(reading, data, train))
                training = for_model(support.training_part(whole), model)
            model = with_bias(model, training, **biasing)
        table = prediction_table(model, dataset)
    emit_rows([table], output, as_json)
    support.sign_note(model)
    if dataset.labelled.any():
        support.note_scores(model, dataset.labelled_part(), table[dataset.labelled])


_PICTURES = (".png", ".pdf", ".svg")
_BAGS_DRAWN = 6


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
    reading: ReadOptions,
) -> None:
    """Write CSV with a row an instance: its weight, its share of the score, and its carried columns."""
    from wgi.cli.model_support import data_for
    from wgi.methods.instance_tables import Explainer, with_bags

    options.check_table_output(output, reading, model_file, data)
    if plot is None and over:
        raise InputError("--over needs --plot")
    if plot is not None and plot.suffix.lower() not in _PICTURES:
        raise InputError(f"cannot write {plot}: its suffix must be {', '.join(_PICTURES)}")
    if plot is not None and output is not None and plot.resolve() == output.resolve():
        raise InputError(f"--plot and --output are both {plot}")
    options.check_output(plot, reading, model_file, data)
    model = wgi.load(model_file)
    dataset = data_for(model, data, reading)
    explainer = Explainer(model, dataset, toward)
    if bag:
        explainer = Explainer(model, with_bags(dataset, bag), explainer.toward)
    with ExitStack() as stack:
        if plot is not None:
            # The picture takes its place only once the table is written too.
            _draw(explainer, bool(bag), over or [], stack.enter_context(atomic_path(plot)))
        emit_rows(_tables(explainer, top), output, as_json)
    if top is not None and explainer.toward is not None:
        note(f"instances are ranked toward {explainer.toward!r}; --toward chooses another")
    if plot is not None:
        note(f"wrote {plot}")


def _tables(explainer: Any, top: int | None) -> Iterator[Any]:
    """The rows, and after the last of them the notes on the instance AUC."""
    import numpy as np

    evidence = []
    toward = []
    for run in explainer.runs():
        yield run.table if top is None else run.top(top)
        if run.data.instance_labels is not None and run.evidence is not None:
            evidence.append(run.evidence)
            toward.append(run.toward)
    if evidence and sum(map(len, toward)) == len(explainer.data.bags):
        for line in explainer.auc_notes(np.concatenate(evidence), np.concatenate(toward)):
            note(line)


def _draw(explainer: Any, are_chosen: bool, over: list[str], path: Path) -> None:
    import numpy as np

    from wgi.datasets.dataset import ids_of
    from wgi.plots.instances import MOST_PANELS, importance_figure
    from wgi.plots.theme import style

    n_bags = len(explainer.data.bags)
    if are_chosen and n_bags > MOST_PANELS:
        raise InputError(f"--plot draws at most {MOST_PANELS} bags, not {n_bags}")
    bags = np.arange(n_bags) if are_chosen else explainer.strongest_bags(_BAGS_DRAWN)
    run = explainer.explained(bags)
    with style():
        named = replace(run.data, ids=ids_of(explainer.data)[bags])
        importance_figure(named, run.ranked(), run.toward, over).savefig(path)
