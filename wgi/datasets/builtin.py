"""Data that needs no download."""

from collections.abc import Callable

import numpy as np

from wgi.core.bags import Bags, offsets_of
from wgi.core.errors import InputError
from wgi.datasets.dataset import Dataset


def load_digits(*, patch_size: int = 3) -> Dataset:
    """The 1,797 handwritten digits of scikit-learn, as bags of inked pixels.

    Parameters
    ----------
    patch_size : int, default=3
        The side of the square patch around a pixel. It is odd.

    Returns
    -------
    Dataset
        Ten classes. An instance is an inked pixel's patch, row by row with ink from 0 to 1, and then the
        pixel's `row` and `column` in the 8 by 8 image.

    References
    ----------
    Alpaydin and Kaynak, Optical Recognition of Handwritten Digits, UCI Machine Learning Repository (1998).
    """
    from sklearn import datasets

    if patch_size < 1 or patch_size % 2 == 0:
        raise InputError(f"patch_size must be a positive odd number, not {patch_size}")
    digits = datasets.load_digits()
    reach = patch_size // 2
    padded = np.pad(digits.images / 16.0, ((0, 0), (reach, reach), (reach, reach)))
    patches = np.lib.stride_tricks.sliding_window_view(padded, (patch_size, patch_size), axis=(1, 2))
    image, row, column = np.nonzero(digits.images)
    instances = np.column_stack([patches[image, row, column].reshape(len(image), -1), row, column])
    return Dataset(
        Bags.from_offsets(instances, offsets_of(np.bincount(image))),
        digits.target,
        ids=np.arange(len(digits.target)),
        feature_names=[f"ink_{i}_{j}" for i, j in np.ndindex(patch_size, patch_size)] + ["row", "column"],
        name="digits",
    )


def make_bags(
    n_bags: int = 200,
    *,
    n_features: int = 10,
    n_classes: int = 2,
    bag_size: int | tuple[int, int] = (10, 30),
    informative_share: float = 0.2,
    separation: float = 2.0,
    salience: float = 3.0,
    random_state: int | None = 0,
) -> Dataset:
    """Generate bags of standard normal instances, of which only some carry the label.

    An informative instance is moved by `salience` along feature 0, whatever its class, and by half of
    `separation` along its class's direction in the other features. So a weighting function can find it
    without knowing the label.

    Parameters
    ----------
    n_bags : int, default=200
        The number of bags, shared evenly among the classes.
    n_features : int, default=10
        The number of features, at least 2.
    n_classes : int, default=2
        The number of classes.
    bag_size : int or (int, int), default=(10, 30)
        Every bag's size, or the least and the greatest.
    informative_share : float, default=0.2
        The fraction of a bag's instances that are informative. Each bag has at least one, unless this is 0.
    separation : float, default=2.0
        For two classes, the distance between the centres of their informative instances.
    salience : float, default=3.0
        How far informative instances stand out from the others.
    random_state : int or None, default=0
        The seed.

    Returns
    -------
    Dataset
        The bags and their classes. `informative` marks the informative instances.
    """
    least, greatest = (bag_size, bag_size) if isinstance(bag_size, int | np.integer) else bag_size
    if n_features < 2 or not 2 <= n_classes <= n_bags:
        raise InputError("make_bags needs at least 2 features, 2 classes, and a bag for each class")
    if not 1 <= least <= greatest:
        raise InputError(f"bag_size must be a positive size or a rising pair of them, not {bag_size}")
    if not 0 <= informative_share <= 1:
        raise InputError(f"informative_share must be between 0 and 1, not {informative_share}")
    rng = np.random.default_rng(random_state)
    labels = rng.permutation(np.arange(n_bags) % n_classes)
    sizes = rng.integers(least, greatest, size=n_bags, endpoint=True)
    offsets = offsets_of(sizes)
    owners = np.repeat(np.arange(n_bags), sizes)

    directions = rng.standard_normal((n_classes, n_features - 1))
    directions -= directions.mean(axis=0)
    directions /= np.sqrt(np.square(directions).sum(axis=1).mean())
    centres = np.column_stack([np.full(n_classes, salience), directions * separation / 2])

    counts = np.maximum(np.round(informative_share * sizes), 1 if informative_share > 0 else 0)
    place_in_bag = np.argsort(owners + rng.random(len(owners))) - offsets[owners]
    informative = place_in_bag < counts[owners]
    instances = rng.standard_normal((len(owners), n_features))
    instances[informative] += centres[labels[owners[informative]]]
    return Dataset(
        Bags.from_offsets(instances, offsets),
        labels,
        ids=np.arange(n_bags),
        feature_names=[f"x{feature}" for feature in range(n_features)],
        name="synthetic",
        informative=informative,
    )


BUILT_IN: dict[str, Callable[[], Dataset]] = {"digits": load_digits, "synthetic": make_bags}
