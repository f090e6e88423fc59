"""The steps of a model on padded tensors. Importing this file imports PyTorch.

A layer takes instances (n_bags, length, n_features) that are zero in the padding, and their uniform weights
(n_bags, length, 1): 1/η, and zero in the padding. The weights, and all sums over instances, have at least 32
bits: in 16, 1/η loses its digits and then vanishes. Pickled modules name these classes and their buffers.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgi.core.errors import InputError
from wgi.core.extremes import CODE_GAP, MISSING_CODES
from wgi.core.types import Floats

# A compiled graph cannot branch on the length, so there bags of this many features count as short.
_WIDE_FEATURES = 200


class _Layer(nn.Module):
    def __init__(self, **arrays: Any) -> None:
        super().__init__()
        for name, values in arrays.items():
            self.register_buffer(name, torch.from_numpy(np.array(values, np.float64, order="C")))


class Position(_Layer):
    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        places = (weights > 0).cumsum(1).to(weights.dtype) - 0.5
        return torch.cat([x, torch.cos(places * weights * self.frequencies).to(x.dtype)], -1)


class Fence(_Layer):
    """`wgi.core.extremes.Fences`."""

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        lower, low, median, high, upper = self.fences.unbind()
        margin = CODE_GAP * (high - low)
        is_far = (x < low - margin) | (x > high + margin)
        is_code = torch.isin(x.detach().abs(), x.new_tensor(MISSING_CODES))
        bounded = torch.where((x < lower) | (x > upper), x.clamp(low, high), x)
        return torch.where(is_far & is_code, median, bounded)


class Scale(_Layer):
    def __init__(self, mean: Floats, scale: Floats, limits: Floats | None) -> None:
        # Rounding the mean can move a nearly constant feature by whole deviations. So its first 24 bits are
        # subtracted first, which float32 does exactly, and the remainder after scaling.
        fraction, exponent = np.frexp(mean)
        centre = np.ldexp(fraction.astype(np.float32), exponent, dtype=np.float64)
        limits = ((np.array([[-np.inf], [np.inf]]) if limits is None else limits) - mean) / scale
        super().__init__(centre=centre, scale=scale, remainder=(mean - centre) / scale, limits=limits)
        self.register_buffer("varies", torch.tensor(scale > np.finfo(np.float32).eps * np.median(scale)))

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        x = torch.where(self.varies, x, x.detach())
        # A deviation may underflow in a narrower type.
        scale = self.scale.clamp(min=torch.finfo(x.dtype).tiny)
        return ((x - self.centre) / scale - self.remainder).clamp(*self.limits)


class Project(_Layer):
    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        return x @ self.components.T


class Kernel(_Layer):
    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        x = x - self.centre
        squares = x.square().sum(-1, keepdim=True) - 2 * x @ self.landmarks.T + self.landmarks.square().sum(1)
        return (torch.exp(-self.gamma * squares) - self.mean) @ self.components.T


class Axes(_Layer):
    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        return (x - self.centre) @ self.axes.T


class Same(_Layer):
    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        return x


class SideBySide(_Layer):
    def __init__(self, parts: list[Any]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        return torch.cat([part(x, weights) for part in self.parts], -1)


class Shrink(_Layer):
    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        return x + x @ self.axes * (self.factors - 1) @ self.axes.T


class Whiten(_Layer):
    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        # There is no eigendecomposition in 16 bits.
        rows = torch.cat([x, self.constant * (weights > 0)], -1).to(weights.dtype)
        _, length, width = rows.shape
        is_short = width >= _WIDE_FEATURES if torch.compiler.is_compiling() else length < width
        # X f(XᵀX) = f(XXᵀ) X, so the smaller Gram matrix serves.
        if is_short:
            whitened = self._inverse_root((rows * weights) @ rows.mT) @ rows
        else:
            whitened = rows @ self._inverse_root((rows * weights).mT @ rows)
        return (self.scale * whitened).to(x.dtype)

    def _inverse_root(self, gram: Tensor) -> Tensor:
        values, vectors = torch.linalg.eigh(gram.detach())
        a = (values.clamp(min=0) + self.epsilon)[:, None] ** 0.25
        # Padding repeats the eigenvalue 0, where eigh has no derivative. The matrix function has one, by the
        # Daleckii–Krein formula, in the divided differences of λ^(−1/4). It enters by a term of value 0.
        differences = -1 / (a * a.mT * (a + a.mT) * (a**2 + a.mT**2))
        change = differences * (vectors.mT @ (gram - gram.detach()) @ vectors)
        return (vectors / a + vectors @ change) @ vectors.mT


class OnLeading(_Layer):
    """`whiten` of the first `count` features, and then the others, as `HalfWhiten` scales them."""

    def __init__(self, whiten: Whiten, count: int, scale: float) -> None:
        super().__init__(scale=scale)
        self.whiten = whiten
        self.count = count

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        sizes = (weights > 0).sum(1, keepdim=True).clamp(max=self.count).to(x.dtype)
        others = x[:, :, self.count :] * self.scale * sizes**0.25
        return torch.cat([self.whiten(x[:, :, : self.count], weights), others], -1)


class Unweighted(_Layer):
    """A linear score on a `statistic`, whose entries are constant within `radius` of `centre`."""

    def __init__(self, statistic: str, **arrays: Any) -> None:
        super().__init__(**arrays)
        self.statistic = statistic

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        mean = (weights * x).sum(1)
        sizes = (weights > 0).sum(1, keepdim=True)
        parts = [mean] if self.statistic.startswith("mean") else []
        if self.statistic != "mean":
            centred = (x - mean[:, None]) * (weights > 0)
            scaled = centred / (sizes - 1).clamp(min=1)
            if self.statistic.endswith("var"):
                parts.append((scaled * centred).sum(1))
            else:
                parts.append((scaled.mT @ centred)[:, *torch.triu_indices(x.shape[2], x.shape[2])])
        pooled = torch.cat(parts, 1)
        pooled = torch.where((pooled - self.centre).abs() <= self.radius, self.centre, pooled)
        return pooled @ self.coef.to(x.dtype).T


class Heads(_Layer):
    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        x = x[:, :, : len(self.q)]
        means = x.mT @ ((x @ self.q.to(x.dtype) + self.c) * weights)
        return means.flatten(1) @ self.w.to(x.dtype).flatten(1).T


class Probe(_Layer):
    """The `maps` of the instances in turn, and then the sum of the `terms` and the intercept."""

    def __init__(self, maps: list[Any], terms: list[Any], intercept: Any, n_features: int) -> None:
        super().__init__(intercept=intercept)
        self.maps = nn.ModuleList(maps)
        self.terms = nn.ModuleList(terms)
        self.n_features = n_features

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        kept = self._checked_mask(x, mask)[:, :, None]
        dtype = self.intercept.dtype
        weights = kept.to(torch.promote_types(dtype, torch.float32)) / kept.sum(1, keepdim=True)
        # A product with the mask would let NaN through.
        rows = torch.where(kept, x, 0).to(dtype)
        # Autocast would narrow every product, and with them the input of `eigh`.
        with torch.autocast(x.device.type, enabled=False):
            for layer in self.maps:
                rows = torch.where(kept, layer(rows, weights), 0)
            rows = rows.to(weights.dtype)
            scores = sum(term(rows, weights).reshape(-1, *self.intercept.shape) for term in self.terms)
        return (scores + self.intercept).to(dtype if x.dtype == dtype else torch.float32)

    def _checked_mask(self, x: Tensor, mask: Any) -> Tensor:
        if x.ndim != 3 or x.shape[2] != self.n_features:
            raise InputError(f"x must have shape (n_bags, length, {self.n_features}), not {tuple(x.shape)}")
        mask = x.new_ones(x.shape[:2]) if mask is None else torch.as_tensor(mask, device=x.device)
        if mask.shape != x.shape[:2]:
            raise InputError(f"the mask has shape {tuple(mask.shape)}, but x has {tuple(x.shape)}")
        kept = mask == 1
        faults = {
            "a mask with other values than 1 for an instance and 0 for padding": (~kept & (mask != 0)).any(1),
            "no 1 in its mask, so it is empty": ~kept.any(1),
            "NaN or infinity outside its padding": (kept & ~x.isfinite().all(2)).any(1),
        }
        for fault, found in faults.items():
            # A compiled graph cannot branch on values.
            if not torch.compiler.is_compiling() and found.any():
                raise InputError(f"bag {int(found.nonzero()[0])} has {fault}")
        return kept
