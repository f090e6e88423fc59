"""A `HingeQP` by the compiled active-set method, which pays for each row that changes sides.

A step of the alternation starts with the margins that the last one ended with, so few of them do.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._qp.active_set_kernels import descend, with_biases
from wgi.solvers._qp.hinge_qp import HingeQP, QPAnswer

# Each target is raised by one to two times this. That breaks ties, and leaves no active row violated by
# rounding.
_JITTER = 1e-11
# Compiled code sees neither the clock nor Ctrl-C, so it returns after reading this many numbers.
_WORK_A_RUN = 1 << 29
# It gives up after this many steps, and two for each row that can be active.
_SPARE_STEPS = 700
# Rows whose cost is this many times the largest multiplier leave rounding behind when they cross the margin.
_HEAVY = 1e4


def active_set(
    qp: HingeQP,
    is_late: Callable[[], bool],
    guess: tuple[Floats, Floats] | None = None,
    work_a_run: int = _WORK_A_RUN,
) -> QPAnswer | None:
    """The answer, or None once the interior-point method would have been faster. Costs must be finite."""
    n, d = qp.rows.shape
    x, b = guess or (np.zeros(d), np.zeros(qp.n_biases))
    rows = np.zeros((n, d + qp.n_biases))
    columns = np.empty((d + qp.n_biases, n))
    unit = with_biases(qp.rows, qp.signs, qp.scores, rows, columns)
    z = np.concatenate([x, b / unit])
    targets = qp.targets + _jitter(n.bit_length())[:n]
    n_steps = _SPARE_STEPS + 2 * min(n, d)
    n_runs = 1 + n_steps * rows.size // work_a_run
    run = partial(descend, rows, columns, targets, qp.costs.copy(), d, z, 1 + n_steps // n_runs)
    for _ in range(n_runs):
        alpha = run()
        if alpha is not None and 0 < _HEAVY * alpha.max() < qp.costs.max():
            # A new run sums the rows afresh.
            alpha = run()
        if alpha is not None:
            return QPAnswer(z[:d], unit * z[d:], alpha)
        if is_late():
            break
    return None


@lru_cache(maxsize=8)
def _jitter(n_bits: int) -> Floats:
    return _JITTER * np.random.default_rng(0).uniform(1, 2, 1 << n_bits)
