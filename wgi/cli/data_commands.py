"""`wgi info`, `wgi convert` and `wgi verify`."""

import sys
from dataclasses import asdict
from typing import Annotated, Any

import typer

import wgi
from wgi.cli.options import Data, Force, Json, ReadOptions
from wgi.cli.output import note, print_json, show

_MOST_LISTED = 20


def info(data: Data, as_json: Json = False, *, reading: ReadOptions) -> None:
    """Say what was understood of the data."""
    from wgi.core._engine.process_state import recording_warnings
    from wgi.datasets.dataset import describe

    with recording_warnings() as warned:
        facts = describe(wgi.read(data, **reading))
    notes = [message for _, message in warned]
    if as_json:
        print_json(facts | {"notes": notes})
    else:
        _show_facts(facts)
    sys.stdout.flush()
    for message in notes:
        note(f"warning: {message}")


def _show_facts(facts: dict[str, Any]) -> None:
    sizes = facts["bag_sizes"]
    constant = facts["constant_features"]
    own_labels = facts["instance_labels"]
    lines = {
        "bags": f"{facts['bags']:,}, of size " + "{min:,} to {max:,} (median {median:g})".format(**sizes),
        "instances": f"{facts['instances']:,}",
        "features": _counted(facts["feature_names"] or []) or f"{facts['features']:,}",
        "constant": _counted(constant) or "none",
        "task": facts["task"],
        **_label_lines(facts),
        "parts": ", ".join(_pairs(facts["split"])),
        "groups": facts["groups"] and f"{facts['groups']:,}",
        "unlabelled": facts["unlabelled"] and f"{facts['unlabelled']:,} of the bags",
        "instance labels": _counted([f"{name} ({count:,})" for name, count in own_labels.items()]),
        "carried": ", ".join(facts["carried"]),
    }
    lines = facts["roles"] | {name: text for name, text in lines.items() if text}
    width = max(10, *(len(name) + 1 for name in lines))
    for name, text in lines.items():
        show(f"{name + ':':<{width}} {text}")


def _label_lines(facts: dict[str, Any]) -> dict[str, str]:
    if sizes := facts.get("label_sizes"):
        each = "{min} to {max} labels (mean {mean:.3g})".format(**facts["labels_a_bag"])
        return {"labels": _counted(_pairs(sizes)), "each bag": each}
    if targets := facts.get("targets"):
        summary = " ({min:g} to {max:g}, mean {mean:g}, standard deviation {std:g})"
        return {"targets": _counted([name + summary.format(**figures) for name, figures in targets.items()])}
    return {"classes": _counted(_pairs(facts["class_sizes"])) or "no labels"}


def _pairs(counts: dict[str, int]) -> list[str]:
    return [f"{name} ({count:,} bags)" for name, count in counts.items()]


def _counted(names: list[str]) -> str:
    listed = ", ".join(map(str, names[:_MOST_LISTED])) + (", ..." if len(names) > _MOST_LISTED else "")
    return f"{len(names):,}: {listed}" if names else ""


def convert(
    data: Data,
    out: Annotated[
        str, typer.Argument(metavar="OUT", help="A .npz, .csv, .tsv or .parquet file, or a shard folder.")
    ],
    dtype: Annotated[str | None, typer.Option(help="float64 or float32; by default the data's own.")] = None,
    force: Force = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write the data in another format. A shard folder is written by streaming."""
    from wgi.io.options import Options
    from wgi.io.writing import convert_with

    convert_with(data, out, Options(**reading), dtype, only_own_file=not force, amid_other_files=force)
    note(f"wrote {out}")


def verify(data: Data = "digits", as_json: Json = False, *, reading: ReadOptions) -> None:
    """Check the method's identities on the data. The exit status is 1 if one fails."""
    dataset = wgi.read(data, **reading).labelled_part()
    classes = None if dataset.label_names else dataset.labels
    has_classes = classes is not None and (classes != classes[0]).any()
    labels = dataset.labels if has_classes or dataset.label_names else None
    found = wgi.verify(dataset.bags, labels, task=dataset.task)
    if as_json:
        print_json({"passed": found.passed} | asdict(found))
    else:
        print(f"Errors relative to the largest entry, on standardised data (limit {found.tolerance:g}):")
        for line in str(found).splitlines():
            show(line)
    if not has_classes:
        note("The scatter was not checked, since that needs two classes.")
    if not found.passed:
        raise typer.Exit(1)
