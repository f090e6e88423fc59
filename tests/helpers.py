"""Data and literal formulas that several test files share."""

import numpy as np

import wgi
from wgi.methods.catalogue import METHODS

# Those that take bags of unequal sizes.
BAG_METHODS = [name for name in METHODS if name != "matrix"]


def random_bags(seed=0, n=12, m=3, sizes=(1, 9), n_classes=2):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    return [rng.standard_normal((rng.integers(*sizes), m)) + 0.5 * label for label in y], y


def generated(n=60, m=4, n_classes=2, seed=0, **options):
    data = wgi.datasets.make_bags(n, n_features=m, n_classes=n_classes, random_state=seed, **options)
    return wgi.Standardize().fit_transform(data.bags), data.labels


def literal_moments(bags):
    return np.array([np.column_stack([bag.T @ bag, bag.sum(axis=0)]) / len(bag) for bag in bags])


def literal_signs(y):
    classes = np.unique(y)
    signs = np.where(np.asarray(y)[:, None] == classes, 1.0, -1.0)
    return signs[:, 1:] if len(classes) == 2 else signs


def literal_objective(bags, y, C, w, r, b, weights=1.0):
    scores = np.einsum("lak,iac,ck->il", w, literal_moments(bags), r) - b
    losses = np.maximum(0, 1 - literal_signs(y) * scores).sum(axis=1)
    return (np.sum(w**2) + np.sum(r**2)) / 2 + C * np.sum(weights * losses)


def never_rises(result):
    values = np.array([record.objective for record in result.history])
    return len(values) > 0 and bool(np.all(np.diff(values) <= 1e-12 * values[:-1]))


def awkward_cases():
    """Ordinary data that naive code gets wrong: a name to (bags, labels)."""
    rng = np.random.default_rng(0)
    y = np.arange(45) % 2
    plain = [rng.standard_normal((rng.integers(8, 14), 3)) + 1.5 * label for label in y]
    rare = (np.arange(45) % 9 == 0).astype(int)
    return {
        "one-instance bags": ([bag[:1] + 2 * label for bag, label in zip(plain, y, strict=True)], y),
        "constant and repeated": (
            [np.column_stack([bag, bag[:, 0], np.full(len(bag), 7.3)]) for bag in plain],
            y,
        ),
        "wide": ([rng.standard_normal((2, 40)) + label for label in y[:14]], y[:14]),
        "int16": ([(100 * bag).astype(np.int16) for bag in plain], y),
        "strings": (plain, np.where(y, "yes", "no")),
        "booleans": (plain, y == 1),
        "8 to 1": ([rng.standard_normal((10, 3)) + 2.5 * label for label in rare], rare),
        "large": ([1e6 * bag for bag in plain], y),
        "offset": ([1e6 + bag for bag in plain], y),
    }


def spread_only(n=40):
    """Every bag has mean exactly zero, and the classes differ in spread alone."""
    rng = np.random.default_rng(0)
    y = np.arange(n) % 2
    halves = [(1 + 2 * label) * rng.standard_normal((10, 3)) for label in y]
    return [np.vstack([half, -half]) for half in halves], y


def with_task(task, n=60):
    """Two labels or numbers a bag, each told by the spread of one feature."""
    rng = np.random.default_rng(0)
    spreads = rng.uniform(0.5, 3, (n, 2))
    bags = spreads[:, None] * rng.standard_normal((n, 30, 2))
    labels = spreads if task == "regression" else (spreads > 1.8).astype(int)
    return wgi.Dataset(bags, labels, task=task, label_names=["owl", r"$\frog_"])


def padded_batch(left=False):
    """Eight bags that bfloat16 holds exactly, the same padded with 9s to length 6, and the mask."""
    rng = np.random.default_rng(0)
    sizes = np.array([2, 5, 3, 6, 4, 2, 6, 3])
    bags = [(rng.integers(1, 30, (size, 3)) / 8).astype(np.float32) for size in sizes]
    mask = (np.arange(6) < sizes[:, None])[:, :: -1 if left else 1]
    cube = np.full((8, 6, 3), 9, np.float32)
    cube[mask] = np.concatenate(bags)
    return bags, cube, mask.astype(int)
