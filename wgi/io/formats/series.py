"""The .ts files of aeon and sktime: a line a bag, `:` between features, `,` between time steps."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from wgi.core.bags import Bags
from wgi.core.errors import InputError
from wgi.core.filler import NO_PADDING
from wgi.core.types import Floats
from wgi.datasets.dataset import Dataset
from wgi.io.faults import listed, quoted, require_count
from wgi.io.formats.text_file import content_lines, open_text
from wgi.io.options import Options
from wgi.io.rules.labels import label_fields
from wgi.io.rules.padding import unpadded
from wgi.io.stream import require_room_for
from wgi.io.tables.cells import as_number, why_not_a_number


def read_series(path: Path, options: Options) -> Dataset:
    require_room_for(path)
    bags: list[Floats] = []
    labels: dict[int, str] = {}
    with open_text(path, options.encoding) as file:
        lines = content_lines(file, ("#", "%"))
        tags = _read_tags(lines)
        if _is_set(tags, "timestamps"):
            raise InputError("series with time stamps are not read: save them without")
        numeric = _is_set(tags, "targetlabel")
        labelled = _is_set(tags, "classlabel")
        classes = tags.get("classlabel", [])[1:]
        if numeric and labelled:
            raise InputError("both @classLabel and @targetLabel are true")
        # aeon writes the declared classes in lower case, and the labels as they are.
        declared = {label.lower() for label in classes}
        n_features = 1 if _is_set(tags, "univariate") else _count(tags, "dimensions")
        equal_length = _is_set(tags, "equallength")
        length = _count(tags, "serieslength") if equal_length else None

        for number, line in lines:
            features = line.split(":")
            if labelled or numeric:
                label = features.pop().strip()
                labels[number] = label
                if not features or not label or (declared and label.lower() not in declared):
                    wanted = "a target" if numeric else f"one of the classes {listed(classes)}"
                    raise InputError(
                        f"line {number} ends in {quoted(label)}, not in {wanted}: is it truncated?"
                    )
            n_features = n_features or len(features)
            require_count(len(features), "feature", f"line {number}", n_features, "a series")
            bags.append(_bag(features, number, length))
            length = len(bags[-1]) if equal_length else None
    if not bags:
        raise InputError("there are no rows of data")
    roles = {"format": "aeon/sktime .ts", "bag": "one a line"}
    data = unpadded(Dataset(Bags(bags, padding=NO_PADDING), roles=roles), options, is_marked=False)
    if not labels:
        return data
    fields = label_fields(
        [np.array(list(labels.values()))],
        ["target"],
        options.task or ("regression" if numeric else None),
        lambda _, bag: f"line {list(labels)[bag]}, last value",
    )
    return replace(data, roles=data.roles | {"label": "the last value of each line"}, **fields)


def _read_tags(lines: Iterator[tuple[int, str]]) -> dict[str, list[str]]:
    tags: dict[str, list[str]] = {}
    for number, line in lines:
        tag, *words = line.split()
        if not tag.startswith("@"):
            raise InputError(f"line {number}: {quoted(line)} comes before @data, but is not a tag")
        if tag.lower() == "@data":
            return tags
        tags[tag[1:].lower()] = words
    raise InputError("there is no @data line: it is truncated, or not a .ts file")


def _is_set(tags: dict[str, list[str]], tag: str) -> bool:
    word = "".join(tags.get(tag, ["false"])[:1]).lower()
    if word not in ("true", "false"):
        raise InputError(f"@{tag} must be true or false, not {quoted(word)}")
    return word == "true"


def _count(tags: dict[str, list[str]], tag: str) -> int | None:
    if tag not in tags:
        return None
    if not (word := " ".join(tags[tag])).isdecimal():
        raise InputError(f"@{tag} must be a whole number, not {quoted(word)}")
    return int(word)


def _bag(features: list[str], line: int, length: int | None) -> Floats:
    steps = [feature.split(",") for feature in features]
    n_steps = length or len(steps[0])
    for number, feature in enumerate(steps, 1):
        require_count(len(feature), "time step", f"line {line}: feature {number}", n_steps, "the series")
    values = np.array([list(map(as_number, feature)) for feature in steps])
    if not np.isfinite(values).all():
        at, step = np.argwhere(~np.isfinite(values))[0]
        reason = why_not_a_number(steps[at][step])
        raise InputError(f"line {line}, feature {at + 1}, time step {step + 1}: {reason}")
    return values.T
