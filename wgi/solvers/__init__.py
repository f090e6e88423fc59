"""Problems, solvers and their one result type."""

from wgi.solvers._common.algorithm import Algorithm, Support, register
from wgi.solvers._qp.hinge_qp import HingeQP
from wgi.solvers.alternating import Alternating
from wgi.solvers.cvxpy_steps import r_step, w_step
from wgi.solvers.driver import solve, solve_path
from wgi.solvers.lagrangian import Lagrangian
from wgi.solvers.lda import LDAResult, ratio_matrices, solve_lda
from wgi.solvers.losses import Huber, Loss
from wgi.solvers.multistart import Multistart
from wgi.solvers.nuclear import Nuclear
from wgi.solvers.penalties import L1, GroupL1, Penalty
from wgi.solvers.problem import JointProblem
from wgi.solvers.proximal import Proximal
from wgi.solvers.ratio import RatioResult, solve_ratio
from wgi.solvers.ratio_run import RatioRun
from wgi.solvers.result import Point, Result, SolverWarning, Status, UnsupportedProblemError
from wgi.solvers.run import Run

__all__ = [
    "L1",
    "Algorithm",
    "Alternating",
    "GroupL1",
    "HingeQP",
    "Huber",
    "JointProblem",
    "LDAResult",
    "Lagrangian",
    "Loss",
    "Multistart",
    "Nuclear",
    "Penalty",
    "Point",
    "Proximal",
    "RatioResult",
    "RatioRun",
    "Result",
    "Run",
    "SolverWarning",
    "Status",
    "Support",
    "UnsupportedProblemError",
    "r_step",
    "ratio_matrices",
    "register",
    "solve",
    "solve_lda",
    "solve_path",
    "solve_ratio",
    "w_step",
]
