"""Bags, weights and boundaries in the plane."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Ellipse
from numpy.typing import ArrayLike

from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.integration import integrate
from wgi.core.types import Array, Floats, Ints
from wgi.plots.theme import BLUE, RED, as_label, axes_or_new, colour, marker

_MEAN_AREA = 9.0
_LEAST_AREA = 0.6
_BARS = 40
# The room around the points, as a share of their range.
_PADDING = 0.08


def bags(
    bags: BagsLike,
    y: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    features: tuple[int, int] = (0, 1),
    n_std: float = 1.0,
    ax: Axes | None = None,
) -> Axes:
    """Draw a few bags in the plane: the instances, and each bag's mean and covariance ellipse.

    A covariance that negative weights have left indefinite has no ellipse, and its mean is a cross.

    Parameters
    ----------
    bags : Bags, or sequence of arrays of shape (n_instances, n_features)
        The bags.
    y : array of shape (n_bags,), optional
        Their classes, each of which gets a colour and a marker.
    weights : array of shape (n_instances,), optional
        One head's weights, bag after bag. An instance's area is in proportion to its weight, and a negative
        weight is hollow.
    features : (int, int), default=(0, 1)
        The positions of the features to draw across and up.
    n_std : float, default=1.0
        The ellipses' radius, in standard deviations.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    given = as_bags(bags)
    if len(features) != 2 or not all(0 <= feature < given.n_features for feature in features):
        raise InputError(f"features must be two positions from 0 to {given.n_features - 1}, not {features}")
    radius = check_number("n_std", n_std)
    plane = Bags.from_offsets(given.instances[:, list(features)], given.offsets)
    omega = _one_head(plane, weights)
    pooled = integrate(plane, "mean_cov", omega)
    codes, names = _classes(y, len(plane))
    relative = omega * np.repeat(plane.sizes, plane.sizes)
    areas = np.maximum(_MEAN_AREA * np.abs(relative) / (np.abs(relative).mean() or 1.0), _LEAST_AREA)

    ax = axes_or_new(ax)
    for code, name in enumerate(names):
        ink = colour(code)
        shape = marker(code)
        own = np.repeat(codes, plane.sizes) == code
        for side, face in ((own & (omega >= 0), ink), (own & (omega < 0), "none")):
            look: dict[str, Any] = {"facecolors": face, "edgecolors": ink, "linewidths": 0.4, "alpha": 0.55}
            ax.scatter(plane.instances[side, 0], plane.instances[side, 1], areas[side], marker=shape, **look)
        ax.plot([], [], shape, color=ink, label=name)
    for code, (x, height, xx, xy, yy) in zip(codes, pooled, strict=True):
        variances, axes = np.linalg.eigh([[xx, xy], [xy, yy]])
        is_definite = variances[0] >= -1e-12 * abs(variances[1])
        shape = marker(code) if is_definite else "X"
        ax.plot(x, height, shape, color=colour(code), mec="black", mew=0.7, markersize=5.5, zorder=4)
        if is_definite:
            minor, major = 2 * radius * np.sqrt(np.maximum(variances, 0))
            angle = np.degrees(np.arctan2(axes[1, 1], axes[0, 1]))
            ax.add_patch(Ellipse((x, height), major, minor, angle=angle, fill=False, color=colour(code)))
    ax.autoscale_view()
    ax.set(xlabel=f"Feature {features[0]}", ylabel=f"Feature {features[1]}")
    if y is not None:
        ax.legend(frameon=True)
    return ax


def weights(bags: BagsLike, weights: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of one head's weights, with the negative ones in red.

    Each weight is multiplied by its bag's size, so that no weighting is 1.

    Parameters
    ----------
    bags : Bags, or sequence of arrays of shape (n_instances, n_features)
        The bags, of which only the sizes matter.
    weights : array of shape (n_instances,)
        A column of `instance_weights`, bag after bag.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    given = as_bags(bags)
    relative = _one_head(given, weights) * np.repeat(given.sizes, given.sizes)
    width = (max(relative.max(), 1.0) - min(relative.min(), 0.0)) / _BARS
    # Zero is an edge, so that no bar mixes the signs. A constraint's rounding does not count as negative.
    bars, counts = np.unique(np.floor(relative / width + 1e-4), return_counts=True)
    ax = axes_or_new(ax)
    ax.bar(bars * width, counts, width, align="edge", color=[RED if bar < 0 else BLUE for bar in bars])
    ax.axvline(0, color="black", linewidth=0.5)
    ax.axvline(1, color="black", linewidth=0.7, linestyle=":")
    ax.set(xlabel="Weight × bag size", ylabel="Instances")
    return ax


def hyperplane(normal: ArrayLike, offset: float, *, ax: Axes | None = None, label: Any = None) -> Axes:
    """Draw the line normalᵀx + offset = 0, its unit normal, and its distance from the origin.

    Parameters
    ----------
    normal : array of shape (2,)
        The `normal_` of a `LeastSquaresClassifier`, or any `coef_[0]`.
    offset : float
        Its `distance_`, or any `intercept_[0]`.
    ax : Axes, optional
        By default a new figure's.
    label : str, optional
        The line's name, for a legend.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    direction = np.asarray(normal, dtype=np.float64).ravel()
    length = np.linalg.norm(direction)
    if direction.shape != (2,) or not 0 < length < np.inf or not np.isfinite(offset):
        raise InputError("a line in the plane needs a normal of two numbers, not both 0, and a finite offset")
    unit = direction / length
    foot = -offset / length * unit
    ax = axes_or_new(ax)
    along = foot + np.array([-unit[1], unit[0]])
    ax.axline(tuple(foot), tuple(along), color="black", label=None if label is None else as_label(label))
    ax.plot([0, foot[0]], [0, foot[1]], "k--", linewidth=0.9, marker="+", markevery=[0], markersize=7)
    arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(foot + unit), tuple(foot), arrowprops=arrow)
    ax.update_datalim([foot + unit])
    ax.autoscale_view()
    # Otherwise the normal would not look normal.
    ax.set_aspect("equal")
    return ax


def decision_regions(
    classifier: Any, X: ArrayLike, y: ArrayLike, *, resolution: int = 300, ax: Axes | None = None
) -> Axes:
    """Shade where a classifier predicts each class, under the points.

    Parameters
    ----------
    classifier : estimator
        A classifier that was fitted on vectors of two features.
    X : array of shape (n_samples, 2)
        The points, which also set the plot's extent.
    y : array of shape (n_samples,)
        Their classes.
    resolution : int, default=300
        The number of predictions along each axis.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    points = np.asarray(X, dtype=np.float64)
    if points.ndim != 2 or points.shape[1] != 2 or not points.size or not np.isfinite(points).all():
        raise InputError(f"X must hold finite points of shape (n, 2), but has shape {points.shape}")
    labels = _labels(y, len(points))
    resolution = check_count("resolution", resolution, at_least=2)
    pad = _PADDING * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    across, up = np.linspace(points.min(axis=0) - pad, points.max(axis=0) + pad, resolution).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    both = np.concatenate([labels, np.asarray(classifier.predict(grid), dtype=object)])
    codes, names = _classes(both, len(both))
    regions = codes[len(points) :].reshape(resolution, resolution)
    ax = axes_or_new(ax)
    for code, name in enumerate(names):
        tint = to_rgba(colour(code), 0.2)
        region = ax.contourf(across, up, (regions == code).astype(float), [0.5, 1.5], colors=[tint])
        # In grey the tints are alike, and only the edges part them.
        region.set(edgecolor="0.5", linewidth=0.4, antialiased=True)
        own = points[codes[: len(points)] == code]
        ax.plot(*own.T, marker(code), color=colour(code), markersize=3, markeredgewidth=0, label=name)
    ax.set(xlabel="Feature 0", ylabel="Feature 1")
    ax.legend(frameon=True)
    return ax


def _one_head(bags: Bags, weights: ArrayLike | None) -> Floats:
    values = uniform_weights(bags) if weights is None else np.asarray(weights, dtype=np.float64)
    if values.shape not in ((bags.n_instances,), (bags.n_instances, 1)):
        raise InputError(f"expected one head's weights, of shape ({bags.n_instances},), not {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"the weight of instance {np.argmax(~np.isfinite(values))} is NaN or infinite")
    return values.ravel()


def _labels(y: ArrayLike, count: int) -> Array:
    if (labels := np.asarray(y, dtype=object)).shape != (count,):
        raise InputError(f"expected {count} labels, not an array of shape {labels.shape}")
    return labels


def _classes(y: ArrayLike | None, count: int) -> tuple[Ints, list[str | None]]:
    """Each item's class, and the classes' names. One class will do for a picture."""
    if y is None:
        return np.zeros(count, dtype=np.int64), [None]
    codes, classes = pd.factorize(_labels(y, count), sort=True, use_na_sentinel=False)
    return codes, [as_label(name) for name in classes]
