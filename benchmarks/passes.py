"""The passes over 2 million instances of 20 features, and 100,000 of 512, beside the machine's own products.

    python -m benchmarks.passes [--repeats 7]

Both sides use every core, or OMP_NUM_THREADS. `pyriemann` is left out where it is not installed.
"""

import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

import wgi
from benchmarks.measure import best_seconds, parser_for, show

# Instances, features, and the usual size of a bag. The moments of wide bags are not stored, so not timed.
NARROW = [(2_000_000, 20, 20), (2_000_000, 20, 200)]
WIDE = [(100_000, 512, 20), (100_000, 512, 200)]


def loop_mean_var(bags: wgi.Bags, weights: np.ndarray) -> np.ndarray:
    pooled = []
    cuts = bags.offsets[1:-1]
    for bag, own in zip(np.split(bags.instances, cuts), np.split(weights, cuts), strict=True):
        mean = own @ bag
        pooled.append(np.concatenate([mean, len(bag) / max(1, len(bag) - 1) * (own @ (bag - mean) ** 2)]))
    return np.array(pooled)


def loop_moments(bags: wgi.Bags) -> np.ndarray:
    moments = np.empty((len(bags), bags.n_features, bags.n_features + 1))
    for out, bag in zip(moments, np.split(bags.instances, bags.offsets[1:-1]), strict=True):
        out[:, :-1] = bag.T @ bag / len(bag)
        out[:, -1] = bag.mean(axis=0)
    return moments


def measure(n: int, m: int, size: int, repeats: int, with_moments: bool) -> dict[str, float]:
    rng = np.random.default_rng(0)
    instances = rng.standard_normal((n, m))
    q = rng.standard_normal(m)
    ends = np.cumsum(rng.integers(size // 2, 3 * size // 2, size=2 * n // size, endpoint=True))
    bags = wgi.Bags.from_offsets(instances, np.concatenate([[0], ends[ends < n], [n]]))
    weights = wgi.linear_weights(bags, q, 1.0)
    np.testing.assert_allclose(
        wgi.integrate(bags, "mean_var", weights), loop_mean_var(bags, weights), atol=1e-9
    )
    units: dict[str, Callable[[], object]] = {"mean_var unit": lambda: instances @ q}
    ours: dict[str, Callable[[], object]] = {"mean_var": lambda: wgi.integrate(bags, "mean_var", weights)}
    slow: dict[str, Callable[[], object]] = {"mean_var loop": lambda: loop_mean_var(bags, weights)}
    if with_moments:
        units["moments unit"] = lambda: instances.T @ instances
        ours["moments"] = lambda: wgi.augmented_moments(bags)
        slow["moments loop"] = lambda: loop_moments(bags)
    if with_moments and find_spec("pyriemann"):
        from pyriemann.estimation import Covariances

        # It takes bags of one size only, so it gets the same instances cut evenly: its best case.
        # It computes whole covariances, so it is a peer of the moments alone.
        slow["moments pyriemann"] = lambda: Covariances().transform(instances.reshape(-1, size, m).mT)
    # BLAS threads spin for a moment after a call, on the cores that the next task needs.
    return best_seconds({**units, "pause": lambda: time.sleep(0.2), **ours}, repeats) | best_seconds(slow, 2)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    repeats = parser.parse_args().repeats
    rows = []
    for n, m, size in NARROW + WIDE:
        seconds = measure(n, m, size, repeats, with_moments=(n, m, size) in NARROW)
        for ours in filter(seconds.get, ("mean_var", "moments")):
            row = {"Pass": ours, "Features": m, "Bag size": size, "wgi, s": f"{seconds[ours]:.3f}"}
            row["wgi / product"] = f"{seconds[ours] / seconds[f'{ours} unit']:.1f}"
            for peer in ("loop", "pyriemann"):
                if theirs := seconds.get(f"{ours} {peer}"):
                    row[f"{peer} / wgi"] = f"{theirs / seconds[ours]:.1f}"
            rows.append(row)
    show(rows)


if __name__ == "__main__":
    main()
