"""The passes over 2 million instances of 20 features, beside the machine's own products.

    python -m benchmarks.passes [--repeats 7]

Both sides use every core, or OMP_NUM_THREADS. `pyriemann` is left out where it is not installed.
"""

import sys
import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

import wgi
from benchmarks.measure import best_seconds, parser_for, show, target
from wgi.core._engine.threads import n_threads
from wgi.core.types import Floats

N_INSTANCES, N_FEATURES = 2_000_000, 20


def loop_mean_var(bags: wgi.Bags, weights: Floats) -> Floats:
    pooled, cuts = [], bags.offsets[1:-1]
    for bag, own in zip(np.split(bags.instances, cuts), np.split(weights, cuts), strict=True):
        mean = own @ bag
        pooled.append(np.concatenate([mean, len(bag) / max(1, len(bag) - 1) * (own @ (bag - mean) ** 2)]))
    return np.array(pooled)


def loop_moments(bags: wgi.Bags) -> Floats:
    moments = np.empty((len(bags), N_FEATURES, N_FEATURES + 1))
    for out, bag in zip(moments, np.split(bags.instances, bags.offsets[1:-1]), strict=True):
        out[:, :-1], out[:, -1] = bag.T @ bag / len(bag), bag.mean(axis=0)
    return moments


def measure(size: int, repeats: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    instances, q = rng.standard_normal((N_INSTANCES, N_FEATURES)), rng.standard_normal(N_FEATURES)
    ends = np.cumsum(rng.integers(size // 2, 3 * size // 2, size=2 * N_INSTANCES // size, endpoint=True))
    bags = wgi.Bags.from_offsets(instances, np.concatenate([[0], ends[ends < N_INSTANCES], [N_INSTANCES]]))
    weights = wgi.linear_weights(bags, q, 1.0)
    np.testing.assert_allclose(
        wgi.integrate(bags, "mean_var", weights), loop_mean_var(bags, weights), atol=1e-9
    )
    slow: dict[str, Callable[[], object]] = {
        "mean_var loop": lambda: loop_mean_var(bags, weights),
        "moments loop": lambda: loop_moments(bags),
    }
    if find_spec("pyriemann"):
        from pyriemann.estimation import Covariances

        # It takes bags of one size only, so it gets the same instances cut evenly: its best case.
        # It computes whole covariances, so it is a peer of the moments alone.
        slow["moments pyriemann"] = lambda: Covariances().transform(
            instances.reshape(-1, size, N_FEATURES).mT
        )
    fast: dict[str, Callable[[], object]] = {
        "product": lambda: instances @ q,
        "gram": lambda: instances.T @ instances,
        # BLAS threads spin for a moment after a call, on the cores that the next task needs.
        "pause": lambda: time.sleep(0.2),
        "mean_var": lambda: wgi.integrate(bags, "mean_var", weights),
        "moments": lambda: wgi.augmented_moments(bags),
    }
    return best_seconds(fast, repeats) | best_seconds(slow, 2)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    repeats = parser.parse_args().repeats
    print(f"{n_threads()} threads\n")
    rows, claims = [], []
    for size in (20, 200):
        seconds = measure(size, repeats)
        for ours, unit, most in (("mean_var", "product", 5), ("moments", "gram", 4)):
            ratio = seconds[ours] / seconds[unit]
            claims.append((f"{ours} / {unit}, bags of about {size}", ratio, most))
            others = {"NumPy loop": f"{ours} loop", "pyriemann": f"{ours} pyriemann"}
            rows.append(
                {
                    "Pass": ours,
                    "Bag size": size,
                    "wgi, s": f"{seconds[ours]:.3f}",
                    "wgi / product": f"{ratio:.1f}",
                }
                | {
                    f"{n} / wgi": f"{seconds[k] / seconds[ours]:.1f}"
                    for n, k in others.items()
                    if k in seconds
                }
            )
    show(rows)
    return int(not all([target(claim, ratio, at_most=most) for claim, ratio, most in claims]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
