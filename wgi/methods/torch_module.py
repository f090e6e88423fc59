"""A fitted model as a PyTorch module. This file loads without PyTorch, which the layers need."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from wgi.core.errors import InputError
from wgi.estimators.inspection import unwrap
from wgi.methods.catalogue import METHODS, Step

if TYPE_CHECKING:
    import torch


def to_torch(model: Any) -> "torch.nn.Module":
    """Translate a fitted model, with its scaling, into a differentiable PyTorch module.

    Parameters
    ----------
    model : estimator
        A fitted `mean`, `joint`, `convex`, `weighted` or `lifted`, for any task. It may be tuned, biased,
        `ordered` or loaded from a file. Other methods, and steps or classifiers that are not wgi's own,
        are refused by name.

    Returns
    -------
    torch.nn.Module
        ``module(x, mask=None)`` takes `x` of shape (n_bags, length, n_features) and `mask` of shape
        (n_bags, length), with 1 for an instance and 0 for padding. The padding may lie anywhere and hold
        anything, NaN too. The result is that of `decision_function`, or of a regressor's `predict`.

    Notes
    -----
    The module holds a copy of the model's arrays as buffers, so an optimiser leaves them alone and gradients
    go to `x`. It computes in float64 until `module.to(dtype)` says otherwise, as Apple's GPUs need. The
    scores have the type of `x` if that is the module's own, and are float32 otherwise. Sums over the
    instances always have 32 bits or more, and autocast does not narrow the module.

    A feature whose deviation in training was below float32's rounding of the median feature's counts in
    the scores, but gets no gradient. MiniLM has three, and theirs would be as large as 1e31.
    Through half whitening, as in `weighted` and `lifted`, only first derivatives are exact.
    """
    try:
        from wgi.methods import torch_layers as layers
    except ModuleNotFoundError as error:
        raise InputError(f"to_torch needs {error.name}: install wgi with its `torch` extra") from None

    check_is_fitted(model)
    steps, bias, _ = unwrap(model)
    first = steps[0]
    last = steps[-1]
    maps: list[Any] = []
    while len(steps) > 1 and (found := _maps(layers, steps[0])):
        maps = maps + found
        steps = steps[1:]
    terms = _terms(layers, steps)
    is_one_score = last.task_ == "classification" and last.intercept_.size == 1
    shape = getattr(last, "target_shape_", () if is_one_score else -1)
    return layers.Probe(maps, terms, (last.intercept_ + bias).reshape(shape), first.n_features_in_)


def _maps(layers: Any, step: Any) -> list[Any]:
    """The layers of a step from bags to bags. Steps go by name, since a subclass may compute otherwise."""
    match type(step).__name__:
        case "AppendPosition":
            return [layers.Position(frequencies=np.pi * np.arange(1, step.n_terms + 1))]
        case "Standardize":
            fence = [] if step.fences_ is None else [layers.Fence(fences=step.fences_)]
            projection = [] if step.components_ is None else [layers.Project(**_fitted(step, "components"))]
            return [*fence, layers.Scale(step.mean_, step.scale_, step.limits_), *projection]
        case "KernelLift":
            return [_kernel(layers, step)]
        case "MixedLift":
            kernel = [] if step.components_ is None else [_kernel(layers, step)]
            carried = [layers.Same()] if len(step.axes_) < step.n_features_in_ else []
            return [layers.SideBySide([*kernel, layers.Axes(**_fitted(step, "centre", "axes")), *carried])]
        case "ShrinkLeading":
            return [layers.Shrink(**_fitted(step, "axes", "factors"))]
        case "HalfWhiten":
            whiten = layers.Whiten(**_fitted(step, "constant", "epsilon", "scale"))
            if step.n_whitened is not None and step.n_whitened < step.n_features_in_:
                whiten = layers.OnLeading(whiten, step.n_whitened, step.carried_scale_)
            scale = [] if step.mean_ is None else [layers.Scale(step.mean_, step.deviation_, None)]
            return [whiten, *scale]
    return []


def _kernel(layers: Any, step: Any) -> Any:
    return layers.Kernel(**_fitted(step, "centre", "landmarks", "gamma", "mean", "components"))


def _terms(layers: Any, steps: list[Any]) -> list[Any]:
    """The layers whose sum is the score of the steps that are left."""
    first = steps[0]
    last = steps[-1]
    match [type(step).__name__ for step in steps]:
        case ["JointSVM" | "JointRegressor"]:
            return [layers.Heads(**_fitted(last, "w", "q", "c"))]
        case ["WeightedClassifier" | "WeightedRegressor"]:
            heads = layers.Heads(**_fitted(last, "w", "q", "c"))
            return [heads, layers.Unweighted(last.statistic, coef=last.v_, centre=0, radius=-1)]
        case ["GaussianIntegrator", *rest] if rest and _method_of(first) == "mean":
            if rest in (["LinearClassifier"], ["LinearRegressor"], ["LeastSquaresClassifier"]):
                low, high = (np.nan, np.nan) if first.noise_ is None else first.noise_
                centre = np.nan_to_num((low + high) / 2)
                radius = np.nan_to_num((high - low) / 2, nan=-1)
                return [layers.Unweighted("mean", coef=last.coef_, centre=centre, radius=radius)]
            raise InputError(f"to_torch cannot translate {rest[0]}: use one of wgi's linear classifiers")
    raise InputError(
        f"to_torch cannot translate {_method_of(first) or type(first).__name__}: "
        "it takes a whole model of mean, joint, convex, weighted or lifted"
    )


def _fitted(step: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(step, f"{name}_") for name in names}


def _method_of(step: Any) -> str | None:
    """The named method that pools its bags by `step`."""
    for name, method in METHODS.items():
        parts = [(method.steps or {}).get("pool"), method.classifier, method.regressor]
        if any(part and _is_built_from(step, part) for part in parts):
            return name
    return None


def _is_built_from(step: Any, part: Step) -> bool:
    if type(step).__name__ != part.kind or "statistic" not in part.params:
        return type(step).__name__ == part.kind
    inner = part.params.get("weighting")
    return step.statistic == part.params["statistic"] and (
        _is_built_from(step.weighting, inner) if inner else step.weighting is None
    )
