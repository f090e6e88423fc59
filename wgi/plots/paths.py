"""The features along a regularisation path."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.plots.theme import GUIDE, as_label, axes_or_new, legend_beside, line, say_empty
from wgi.solvers.result import Result

_MOST_NAMED_FEATURES = 10
# Labels on the top axis.
_MOST_COUNTS = 10


def path(
    values: ArrayLike,
    results: Sequence[Result],
    *,
    ax: Axes | None = None,
    feature_names: Sequence[Any] | None = None,
    xlabel: str = "Strength or C",
) -> Axes:
    """Draw each feature's q along a regularisation path, or with several heads its norm over them.

    A dot marks a value that is not zero, and a cross the last exact zero beside one. The top axis counts
    the features in use. The ten that last longest, or else grow largest, are named.

    Parameters
    ----------
    values : array of shape (n_results,)
        The strengths or Cs, which must be positive.
    results : sequence of Result
        What `solve_path` gave for them.
    ax : Axes, optional
        By default a new figure's.
    feature_names : sequence of length n_features, optional
        By default x0, x1 and so on.
    xlabel : str, default="Strength or C"
        The label of the horizontal axis.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    x = np.asarray(values, dtype=np.float64)
    if x.shape != (len(results),) or not x.size:
        raise InputError(f"expected a value for each of the {len(results)} results, not shape {x.shape}")
    if (bad := ~(np.isfinite(x) & (x > 0))).any():
        raise InputError(f"a log axis needs positive, finite values, not {x[bad][0]:g}")
    q = _coefficients(results)[np.argsort(x)]
    x = np.sort(x)
    is_used = q != 0
    names = [f"x{i}" for i in range(q.shape[1])] if feature_names is None else list(feature_names)
    if len(names) != q.shape[1]:
        raise InputError(f"there are {q.shape[1]} features but {len(names)} feature names")

    ax = axes_or_new(ax)
    longest_lasting = np.lexsort((-np.abs(q).max(axis=0), -is_used.sum(axis=0)))
    for rank, feature in enumerate(longest_lasting):
        used = is_used[:, feature]
        look: dict[str, Any] = {"color": "0.8", "linewidth": 0.7, "zorder": 1.5}
        if rank < _MOST_NAMED_FEATURES and used.any():
            look = line(rank) | {"label": as_label(names[feature])}
        # Only the zeros next to a value are drawn, so that a line ends where its feature leaves.
        is_near = np.convolve(used, np.ones(3))[1:-1] > 0
        (curve,) = ax.plot(x, np.where(is_near, q[:, feature], np.nan), marker=".", markevery=used, **look)
        ends = x[is_near & ~used]
        ax.plot(ends, np.zeros(len(ends)), "x", color=curve.get_color(), zorder=curve.get_zorder())
    ax.axhline(0, **GUIDE)
    if not is_used.any():
        say_empty(ax, "Every q is zero")
    has_one_head = all(result.n_heads <= 1 for result in results)
    ax.set(xscale="log", xlabel=xlabel, ylabel="q" if has_one_head else "Norm of q over the heads")
    ax.update_datalim(np.column_stack([x, np.zeros(len(x))]))
    ax.autoscale_view()
    top = ax.secondary_xaxis("top")
    shown = slice(None, None, ceil(len(x) / _MOST_COUNTS))
    top.set_xticks(x[shown], [str(count) for count in is_used.sum(axis=1)[shown]])
    top.xaxis.set_minor_locator(NullLocator())
    top.set_xlabel("Features with q ≠ 0")
    legend_beside(ax)
    return ax


def _coefficients(results: Sequence[Result]) -> Floats:
    """(results, features). The r of matrices has no c to leave out."""
    q = slice(None if getattr(results[0], "_of_matrices", None) else -1)
    if any(result.n_heads > 1 for result in results):
        return np.array([np.linalg.norm(result.r[q], axis=1) for result in results])
    heads = np.array([result.r.sum(axis=1) for result in results])
    # (w, r) and (−w, −r) are one model, so each head takes the sign that is nearer the one before it.
    for before, head in pairwise(heads):
        if before @ head < 0:
            head *= -1
    return heads[:, q]
