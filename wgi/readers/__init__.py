"""Files to `Dataset`."""

from pathlib import Path

import numpy as np

from wgi.core.bags import Bags
from wgi.datasets.builtin import BUILT_IN
from wgi.datasets.dataset import Dataset
from wgi.files import AnyPath


def read(source: AnyPath) -> Dataset:
    """Read an .npz file or a built-in data set."""
    path = Path(source)
    if not path.exists() and str(source) in BUILT_IN:
        return BUILT_IN[str(source)]()
    with np.load(path) as arrays:
        bags = Bags.from_offsets(arrays["instances"], arrays["offsets"])
        columns = {key: arrays.get(key) for key in ("labels", "ids", "split", "groups")}
    return Dataset(bags, name=path.stem, **columns)


def source_files(path: AnyPath) -> list[Path]:
    """`path` and the companion files that are read with it."""
    return [Path(path)]
