"""What made the features. Bags from different encoders have the same width, but cannot be compared."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from wgi.core.errors import InputError, warn
from wgi.datasets.carried import Carried, Runs, all_rows, storages_of
from wgi.datasets.dataset import Dataset
from wgi.io.faults import flag, listed, quoted
from wgi.io.options import Options
from wgi.io.roles import plain

# The names under which TRIDENT and STAMP state the model that made the features.
ENCODER_KEYS = ("encoder", "extractor")


class Encoders:
    """Holds the files of a folder, or the rows of a table, to the encoder of the first that states one."""

    def __init__(self, options: Options) -> None:
        self.provenance: dict[str, str] = {}
        self._is_overruled = options.encoder is not None
        self._first: tuple[str, str] | None = None

    def add(self, stated: Mapping[str, str], place: str) -> None:
        name = next((stated[key] for key in ENCODER_KEYS if stated.get(key)), None)
        if name is None or self._is_overruled:
            return
        self._first = self._first or (name, place)
        first_name, first_place = self._first
        if plain(name) != plain(first_name):
            raise InputError(
                f"the encoder is {quoted(name)} in {place} but {quoted(first_name)} in {first_place}, so the "
                f"features cannot be compared. If these are one model, name it with {flag('encoder')}"
            )
        self.provenance = dict(stated) | self.provenance


def with_encoder(data: Dataset, options: Options) -> Dataset:
    """`data` with the encoder that `options` names or, as `for_text` writes it, a carried column."""
    storages = storages_of(data.carried)
    encoders = Encoders(options)
    for key in ENCODER_KEYS:
        if key in storages and storages[key][0:1].dtype.kind == "U":
            for name in pd.unique(all_rows(storages.pop(key))):
                encoders.add({key: str(name)}, "some rows")
    provenance = (data.provenance or {}) | encoders.provenance
    if options.encoder is not None:
        others = {key: value for key, value in provenance.items() if key not in ENCODER_KEYS}
        provenance = others | {ENCODER_KEYS[0]: options.encoder}
    return replace(data, carried=Carried(storages), provenance=provenance or None)


def for_text(data: Dataset) -> Dataset:
    """`data` with its encoder as a carried column, since a text table has no other place for it."""
    storages = storages_of(data.carried)
    lost = []
    for key, value in (data.provenance or {}).items():
        if key in ENCODER_KEYS and key not in storages:
            storages[key] = Runs.repeating(np.array([value]), data.bags.offsets[-1:])
        else:
            lost.append(key)
    if lost:
        warn(f"Text does not keep {listed(lost, 2)}, so no model can check it. The other formats do.")
    return replace(data, carried=Carried(storages))
