"""A peer: the alternation for one head and two classes, with both steps by scikit-learn's SVC.

    wgi bench musk1 --heads 1 --max-iter 10 --solver alternating --solver benchmarks/svc.py:svc

It is the fastest simple script: libsvm stays at its default tolerance, and its answers go unchecked.
"""

from typing import Any

import numpy as np
from sklearn.svm import SVC

from wgi.solvers import JointProblem, Run, UnsupportedProblemError


def svc(problem: JointProblem, run: Run) -> tuple[Any, Any, Any]:
    if problem.loss.name != "hinge" or problem.n_heads != 1 or problem.n_scores != 1 or problem.terms:
        raise UnsupportedProblemError("it takes the hinge loss, one head and two classes, with no other term")
    y = problem.y[:, 0]
    svm = SVC(kernel="linear")
    r = run.init.r
    while True:
        svm.fit(problem.pool(r)[:, :, 0], y, sample_weight=problem.costs[:, 0])
        w, r = balanced(svm.coef_[:, :, None], r)
        run.record(w, r, -svm.intercept_, advance=False)
        svm.fit(problem.adjoint(w)[:, 0, :, 0], y, sample_weight=problem.costs[:, 0])
        w, r = balanced(w, svm.coef_.T)
        if run.record(w, r, -svm.intercept_):
            return w, r, -svm.intercept_


def balanced(w: Any, r: Any) -> tuple[Any, Any]:
    """The factors with the same product and equal norms, which is where the sum of their squares is least."""
    scale = np.sqrt(np.linalg.norm(r) / np.linalg.norm(w))
    return w * scale, r / scale
