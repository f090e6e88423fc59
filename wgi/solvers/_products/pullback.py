"""The derivatives of the scores at a point. They are bilinear in w and r, and so quadratic along a line."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from wgi.core.types import Floats

Gradients = tuple[Floats, Floats]


class Line(NamedTuple):
    """A step of length t adds t `linear` + t² `quadratic` to the scores. `at(t)` is the pullback there."""

    linear: Floats
    quadratic: Floats
    at: Callable[[float], "Pullback"]


class Pullback(NamedTuple):
    """Called with a gradient in the scores, it gives those in w and r: a vector-Jacobian product.

    `line(dw, dr)` expands the scores along a step. That and the pullback at its end together cost about as
    much as the scores and their gradient, unless it was made `by_scores`.
    """

    gradients: Callable[[Floats], Gradients]
    line: Callable[[Floats, Floats], Line]

    def __call__(self, coefficients: Floats) -> Gradients:
        return self.gradients(coefficients)

    @staticmethod
    def by_scores(
        scorer: "Scorer", w: Floats, r: Floats, gradients: Callable[[Floats], Gradients]
    ) -> "Pullback":
        """One that finds a line by scoring further points."""
        return Pullback(gradients, partial(_line_by_scores, scorer, w, r))


Scorer = Callable[[Floats, Floats], tuple[Floats, Pullback]]


def _line_by_scores(scorer: Scorer, w: Floats, r: Floats, dw: Floats, dr: Floats) -> Line:
    linear = scorer(np.concatenate([dw, w], axis=2), np.concatenate([r, dr], axis=1))[0]
    return Line(linear, scorer(dw, dr)[0], lambda t: scorer(w + t * dw, r + t * dr)[1])
