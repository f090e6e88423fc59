"""Problems, solvers and their one result type."""

from wgi.solvers._common.algorithm import Algorithm, Support, register
from wgi.solvers._common.factors import numerical_rank
from wgi.solvers._qp.hinge_qp import HingeQP
from wgi.solvers._smooth.inner import LBFGS, VariableProjection
from wgi.solvers._smooth.newton import ProximalNewton
from wgi.solvers._smooth.preconditioners import GaussNewton, Kronecker
from wgi.solvers._smooth.smoothing import AugmentedLagrangian, MoreauEnvelope, SmoothLoss
from wgi.solvers._smooth.subproblem import Subproblem
from wgi.solvers.alternating import Alternating
from wgi.solvers.continuation import Continuation, CriticalPoint, critical_point, rank_zero
from wgi.solvers.cvxpy_steps import r_step, w_step
from wgi.solvers.driver import solve
from wgi.solvers.hybrid import Hybrid
from wgi.solvers.lagrangian import Lagrangian
from wgi.solvers.lda import LDAResult, ratio_matrices, solve_lda
from wgi.solvers.losses import Huber, Loss
from wgi.solvers.multistart import Multistart
from wgi.solvers.nuclear import Nuclear
from wgi.solvers.path import follow_path, path_values, solve_path
from wgi.solvers.penalties import L1, GroupL1, Penalty
from wgi.solvers.presolve import Presolved
from wgi.solvers.problem import JointProblem
from wgi.solvers.proximal import Proximal
from wgi.solvers.ratio import RatioResult, solve_ratio
from wgi.solvers.ratio_run import RatioRun
from wgi.solvers.result import Point, Result, SolverWarning, Status, UnsupportedProblemError
from wgi.solvers.run import Run

__all__ = [
    "L1",
    "LBFGS",
    "Algorithm",
    "Alternating",
    "AugmentedLagrangian",
    "Continuation",
    "CriticalPoint",
    "GaussNewton",
    "GroupL1",
    "HingeQP",
    "Huber",
    "Hybrid",
    "JointProblem",
    "Kronecker",
    "LDAResult",
    "Lagrangian",
    "Loss",
    "MoreauEnvelope",
    "Multistart",
    "Nuclear",
    "Penalty",
    "Point",
    "Presolved",
    "Proximal",
    "ProximalNewton",
    "RatioResult",
    "RatioRun",
    "Result",
    "Run",
    "SmoothLoss",
    "SolverWarning",
    "Status",
    "Subproblem",
    "Support",
    "UnsupportedProblemError",
    "VariableProjection",
    "critical_point",
    "follow_path",
    "numerical_rank",
    "path_values",
    "r_step",
    "rank_zero",
    "ratio_matrices",
    "register",
    "solve",
    "solve_lda",
    "solve_path",
    "solve_ratio",
    "w_step",
]
