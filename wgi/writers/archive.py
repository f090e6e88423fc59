"""The .npz format."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from wgi.datasets.dataset import Dataset
from wgi.readers.arrays import BAG_FIELDS
from wgi.writers.blocks import pieces_of


def write_npz(data: Dataset, path: Path) -> None:
    """As `numpy.savez`, but the instances go in block by block."""
    bags = data.bags
    arrays = {"offsets": bags.offsets} | {f: getattr(data, f) for f in (*BAG_FIELDS, "feature_names")}
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("instances.npy", "w", force_zip64=True) as file:
            shape = (bags.n_instances, int(bags.n_features))
            npy.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
            for _, values in pieces_of(bags):
                file.write(values.astype("<f8", copy=False).tobytes())
        for name, array in arrays.items():
            if array is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    npy.write_array(file, np.asarray(array), allow_pickle=False)
