"""A `HingeQP` with one bias and unit targets is a linear SVM, which libsvm can solve."""

import numpy as np
from sklearn.svm import SVC

from wgi.core._engine.process_state import ignoring_warnings
from wgi.solvers._qp.hinge_qp import HingeQP, QPAnswer
from wgi.solvers.run import Run

_TOLERANCES = (1e-3, 1e-5, 1e-7, 1e-9)
# libsvm has no clock and ignores Ctrl-C, so it gets about a second's iterations, and more if it needs them.
_FIRST_WORK = 3e8
_MOST_ITERATIONS = 10_000_000


class Libsvm:
    """It starts at libsvm's default tolerance, which `sharpen` tightens."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._level = 0
        self._iterations = 0.0

    def __call__(self, qp: HingeQP) -> QPAnswer:
        self._iterations = max(self._iterations, _FIRST_WORK / len(qp.rows))
        while True:
            started = self._run.seconds
            limit = min(int(self._iterations) + 1, _MOST_ITERATIONS)
            svm = SVC(kernel="linear", tol=_TOLERANCES[self._level], max_iter=limit)
            with ignoring_warnings("Solver terminated early"):
                svm.fit(qp.rows * qp.signs[:, None], qp.signs, sample_weight=qp.costs)
            growth = min(4.0, self._run.seconds_left / (self._run.seconds - started))
            if not svm.fit_status_ or limit == _MOST_ITERATIONS or growth <= 1:
                break
            self._iterations *= growth
        alpha = np.zeros(len(qp.rows))
        alpha[svm.support_] = np.abs(svm.dual_coef_[0])
        return QPAnswer(svm.coef_[0], -svm.intercept_, alpha)

    def sharpen(self) -> bool:
        before = self._level
        self._level = min(self._level + 1, len(_TOLERANCES) - 1)
        return self._level != before
