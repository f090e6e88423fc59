"""The facts about a data set that `wgi info` shows."""

from typing import Any

import numpy as np

from wgi.core.scaling import instance_spread
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset


def describe(data: Dataset) -> dict[str, Any]:
    sizes, class_sizes = data.bags.sizes, _counts(data.labels)
    with np.errstate(over="ignore", invalid="ignore"):
        constant = np.flatnonzero(instance_spread(data.bags).squares == 0).tolist()
    return {
        "name": data.name,
        "bags": len(data.bags),
        "instances": data.bags.n_instances,
        "features": data.bags.n_features,
        "classes": len(class_sizes),
        "class_sizes": class_sizes,
        "bag_sizes": {"min": int(sizes.min()), "median": float(np.median(sizes)), "max": int(sizes.max())},
        "feature_names": data.feature_names,
        "constant_features": [data.feature_names[i] for i in constant] if data.feature_names else constant,
        "split": _counts(data.split),
        "groups": len(_counts(data.groups)),
        "roles": data.roles,
    }


def _counts(values: Array | None) -> dict[str, int]:
    if values is None:
        return {}
    return {
        str(value): int(count) for value, count in zip(*np.unique(values, return_counts=True), strict=True)
    }
