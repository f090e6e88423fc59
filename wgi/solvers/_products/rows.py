"""Matrix products with a block of instances, in whichever floating-point type it has."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from wgi.core._engine.lazy import view_of
from wgi.core.bags import Bags
from wgi.core.types import Array, Floats, Ints
from wgi.solvers._products import kernels
from wgi.solvers._products.pullback import Gradients, Line, Pullback

# BLAS multiplies small matrices without repacking them, which halves the time of a product with few columns.
_ROWS = 32
_STACK_VALUES = 1 << 17
# From these numbers of scores and of values, pooling each bag first is the cheaper order of products.
_POOLED_SCORES = 4
_POOLED_VALUES = 1 << 21
_GRAM_ROWS = 2048


class Rows:
    """Bags' `instances` and `offsets`. If reordered, the j-th bag is the caller's `order[j]`."""

    def __init__(self, instances: Array, offsets: Ints, order: Ints | None = None) -> None:
        self.instances = instances
        self.offsets = offsets
        self.sizes = np.diff(offsets)
        self.order = np.arange(len(self.sizes)) if order is None else order

    @staticmethod
    def rounded(bags: Bags, chosen: Ints) -> "Rows":
        """A float32 copy of the `chosen` bags, by size, so that those of one size lie together."""
        bags = view_of(bags, np.isin(np.arange(len(bags)), chosen))
        order = np.argsort(bags.sizes, kind="stable")
        sizes = bags.sizes
        offsets = np.append(0, np.cumsum(sizes[order]))
        shifts = offsets[np.argsort(order)] - bags.offsets[:-1]
        places = np.arange(bags.n_instances) + np.repeat(shifts, sizes)
        instances = np.empty((bags.n_instances, bags.n_features), np.float32)
        for start, block in bags._blocks():
            instances[places[bags.offsets[start] : bags.offsets[start + len(block)]]] = block._rows()
        return Rows(instances, offsets, order)

    def __call__(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        """`Products.scores`, in the order of products that takes less work."""
        if len(w) >= _POOLED_SCORES and self.instances.size >= _POOLED_VALUES:
            totals, gradients = self._pool_first(w, r)
            scores = np.empty(totals.shape)
            scores[self.order] = totals / self.sizes[:, None]
            return scores, Pullback.by_scores(self, w, r, gradients)
        projected = self._projected(w, r)
        return self._line_terms(projected, projected)[1], self._pullback(projected)

    def combine(self, coefficients: Floats) -> Floats:
        """`Products.combine`."""
        m = self.instances.shape[1]
        kind = self.instances.dtype
        combined = np.zeros((coefficients.shape[1], m, m + 1))
        for total, column in zip(combined, self._by_instance(coefficients).T, strict=True):
            roots = np.repeat(np.sqrt(np.abs(column)), self.sizes)
            # Each sign's rows make a Gram matrix, which is half the work of a general product.
            for sign in (1, -1):
                used = np.flatnonzero(np.repeat(sign * column > 0, self.sizes))
                for some in np.array_split(used, 1 + len(used) // max(_GRAM_ROWS, 2 * m)):
                    scaled = self.instances[some]
                    scaled *= roots[some, None]
                    total[:, :m] += kind.type(sign) * (scaled.T @ scaled)
                    total[:, m] += sign * (roots[some] @ scaled)
        return combined

    def core(self, left: Floats, right: Floats) -> Array:
        """`Products.core`."""
        n_scores, _, k = left.shape
        kind = self.instances.dtype
        readout = np.concatenate(left, axis=1, dtype=kind)
        heads = right.astype(kind)
        cores = np.empty((len(self.sizes), n_scores * k, right.shape[1]), kind)
        for bags, rows in self._stacks:
            instances = self.instances[rows]
            size = len(instances) // len(bags)
            weights = ((instances @ heads[:-1] + heads[-1]) / size).reshape(len(bags), size, -1)
            cores[self.order[bags]] = (instances @ readout).reshape(len(bags), size, -1).mT @ weights
        return cores.reshape(len(cores), n_scores, k, -1)

    def _by_instance(self, coefficients: Floats) -> Array:
        return (coefficients[self.order] / self.sizes[:, None]).astype(self.instances.dtype)

    def _projected(self, w: Floats, r: Floats) -> Array:
        """Every instance's values under each score's w, and then its weights: (instances, scores + 1, k)."""
        n_scores, m, k = w.shape
        instances = self.instances
        vectors = np.concatenate([*w, r[:-1]], axis=1, dtype=instances.dtype)
        projected = np.empty((len(instances), n_scores + 1, k), instances.dtype)
        whole = len(instances) // _ROWS * _ROWS
        flat = projected.reshape(len(instances), -1)
        np.matmul(
            instances[:whole].reshape(-1, _ROWS, m), vectors, flat[:whole].reshape(-1, _ROWS, flat.shape[1])
        )
        flat[whole:] = instances[whole:] @ vectors
        projected[:, -1] += r[-1].astype(instances.dtype)
        return projected

    def _line_terms(self, here: Array, step: Array) -> Floats:
        """The linear and the quadratic one."""
        terms = np.empty((2, len(self.sizes), here.shape[1] - 1))
        kernels.line_terms(here, step, self.offsets, self.order, terms[0], terms[1])
        return terms

    def _pullback(self, projected: Array) -> Pullback:
        def gradients(coefficients: Floats) -> Gradients:
            # The kernel checks no bounds.
            coefficients = np.array(coefficients, np.float64, order="C").reshape(
                len(self.sizes), projected.shape[1] - 1
            )
            through = np.empty_like(projected)
            kernels.in_projections(projected, coefficients, self.offsets, self.order, through)
            flat = through.reshape(len(through), -1)
            both = (flat.T @ self.instances).astype(np.float64).reshape(*projected.shape[1:], -1).mT
            in_c = self._ones @ through[:, -1]
            return both[:-1], np.concatenate([both[-1], in_c[None]])

        def line(dw: Floats, dr: Floats) -> Line:
            step = self._projected(dw, dr)
            linear, quadratic = self._line_terms(projected, step)
            return Line(linear, quadratic, lambda t: self._pullback(projected + float(t) * step))

        return Pullback(gradients, line)

    @cached_property
    def _ones(self) -> Array:
        return np.ones(len(self.instances), self.instances.dtype)

    def _pool_first(self, w: Floats, r: Floats) -> tuple[Array, Callable[[Floats], Gradients]]:
        """Each bag's Ā r and then its scores: 2k products an instance, however many scores there are."""
        n_scores, m, k = w.shape
        kind = self.instances.dtype
        readout = np.ascontiguousarray(w.mT, kind).reshape(n_scores, -1)
        heads = r.astype(kind)
        weights = []
        totals = np.empty((len(self.sizes), n_scores))
        for bags, rows in self._stacks:
            stack = self.instances[rows].reshape(len(bags), -1, m)
            weights.append(stack @ heads[:-1] + heads[-1])
            totals[bags] = (weights[-1].mT @ stack).reshape(len(bags), -1) @ readout.T

        def gradients(given: Floats) -> Gradients:
            coefficients = self._by_instance(given)
            in_w = np.zeros_like(readout)
            in_r = np.zeros((k, m + 1))
            for (bags, rows), own_weights in zip(self._stacks, weights, strict=True):
                stack = self.instances[rows].reshape(len(bags), -1, m)
                own = coefficients[bags]
                # Pooling again, in the cache, is faster than keeping Ā r in memory.
                in_w += own.T @ (own_weights.mT @ stack).reshape(len(bags), -1)
                through = (stack @ (own @ readout).reshape(-1, k, m).mT).reshape(-1, k)
                in_r[:, :-1] += through.T @ stack.reshape(-1, m)
                in_r[:, -1] += np.einsum("tk->k", through)
            return in_w.astype(np.float64).reshape(n_scores, k, m).mT, in_r.T

        return totals, gradients

    @cached_property
    def _stacks(self) -> list[tuple[Ints, Ints | slice]]:
        """Bags of one size, as many at a time as stay in the cache, and their rows."""
        stacks: list[tuple[Ints, Ints | slice]] = []
        for size in np.unique(self.sizes).tolist():
            alike = np.flatnonzero(self.sizes == size)
            count = 1 + len(alike) * (size + 8) * self.instances.shape[1] // _STACK_VALUES
            for bags in np.array_split(alike, min(count, len(alike))):
                rows = (self.offsets[bags, None] + np.arange(size)).ravel()
                # A slice is read in place.
                is_one_run = np.ptp(rows) < len(rows)
                stacks.append((bags, slice(rows[0], rows[-1] + 1) if is_one_run else rows))
        return stacks
