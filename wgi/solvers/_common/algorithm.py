"""The solver's contract: what it can honour and what it proves. `solve` knows only those that `register`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from wgi.solvers._common.blocks import StepSolver
from wgi.solvers._common.hard_margin import approach_hard_margin
from wgi.solvers._common.settings import FACTOR_TERMS
from wgi.solvers.penalties import has
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point, UnsupportedProblemError
from wgi.solvers.run import Run

Rank = Literal["fixed", "free"]


class Support(NamedTuple):
    """What a solver honours at one kind of rank.

    Parameters
    ----------
    terms : tuple of str
        Which of `JointProblem.terms` it can take.
    loss : tuple of str
        The methods that it needs of the loss. "gradient or prox" is met by either, and "hinge" by that loss.
    penalty : tuple of str
        The methods that it needs of a penalty.
    """

    terms: tuple[str, ...] = ()
    loss: tuple[str, ...] = ()
    penalty: tuple[str, ...] = ()


class Algorithm:
    """A solver that declares what it `supports`, and so refuses other problems with a remedy.

    A subclass has a `name`, which is `family` or `family:back_end`, its `supports`, and `minimize` for a
    finite C. A hard margin is then approached by raising C. With `invariances`, `minimize` gets the problem
    presolved.
    """

    default_tol: ClassVar[float] = 1e-4
    default_max_iter: ClassVar[int] = 1000
    # At a free rank, its own claim of convergence stands within this duality gap, even if `tol` is less.
    trusted_gap: ClassVar[float] = 0.0
    # Whether at a fixed rank it also solves the free problem, whose bound is the tightest.
    solves_free_rank: ClassVar[bool] = False
    # Whether at a free rank, with `invariances`, it can work on the seen entries of y alone.
    takes_gathered: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # A subclass may know something of the problem as stated, so it must declare its own.
        if "invariances" not in vars(cls):
            cls.invariances = vars(Algorithm)["invariances"]  # type: ignore[method-assign]

    @property
    def invariances(self) -> tuple[str, ...]:
        """Which of `offset`, `units` and `span` may be taken out of the problem that `minimize` gets.

        It and the `Run` are then in the new terms, and what is recorded and returned is mapped back. There
        are none by default, and they are not inherited.
        """
        return ()

    @property
    def name(self) -> str:
        """What `solve` and `wgi bench` know it by."""
        raise NotImplementedError

    @property
    def supports(self) -> Mapping[Rank, Support]:
        """What it honours at each kind of rank that it takes, with the kind that suits it best first."""
        raise NotImplementedError

    @property
    def proves_partial_optimum(self) -> bool:
        """Whether it measures both blocks' duality gaps before it claims convergence at a fixed rank."""
        return False

    def minimize(self, problem: JointProblem, run: Run) -> Point:
        """The method itself.

        Parameters
        ----------
        problem : JointProblem
            One that it supports, with a finite C.
        run : Run
            The start, the settings and the history.

        Returns
        -------
        Point
            The best (w, r, b), with v if there are covariates.
        """
        raise NotImplementedError

    def with_back_end(self, back_end: str) -> "Algorithm | None":
        """The solver that `family:back_end` names.

        Parameters
        ----------
        back_end : str
            The part after the colon.

        Returns
        -------
        Algorithm or None
            None if the family has no back ends.
        """
        return None

    def step_solver(self, problem: JointProblem, run: Run) -> StepSolver | None:
        """Its steps in single blocks, which also check other solvers' claims.

        Parameters
        ----------
        problem : JointProblem
            A problem at a fixed rank.
        run : Run
            The tolerance and the clock.

        Returns
        -------
        callable or None
            A function of the block, "w" or "r", and a point. None if it takes no such steps.
        """
        return None

    def is_usual_for(self, problem: JointProblem) -> bool:
        """Whether a benchmark that names no solvers should try it.

        Parameters
        ----------
        problem : JointProblem
            A problem that it can honour.

        Returns
        -------
        bool
            False where it would add little to the race.
        """
        return True

    def check_installed(self) -> None:
        """Raise `UnsupportedProblemError` if a back end is missing."""

    def check_size(self, problem: JointProblem) -> None:
        """Raise a `ValueError` if the work would not fit in memory.

        Parameters
        ----------
        problem : JointProblem
            A problem that it can honour.
        """

    def objection(self, problem: JointProblem) -> str | None:
        """Why it cannot honour a problem.

        Parameters
        ----------
        problem : JointProblem
            Any problem.

        Returns
        -------
        str or None
            What it needs, in words, or None if it can.
        """
        rank: Rank = "free" if problem.n_heads is None else "fixed"
        if rank not in self.supports:
            return "needs a number of heads" if rank == "free" else "needs free heads (n_heads=None)"
        support = self.supports[rank]
        loss = problem.loss
        for need in support.loss:
            if need == "hinge" and not problem.is_hinge:
                return f"needs the hinge loss, not {loss.name}"
            if need != "hinge" and not any(map(loss.has, need.split(" or "))):
                return f"needs a loss with a {need} method, and {loss.name} has none"
        if extra := [term for term in problem.terms if term not in support.terms]:
            return f"needs a problem without {' or '.join(extra)} at a {rank} number of heads"
        if problem.penalty is not None:
            for need in support.penalty:
                if not has(problem.penalty, need):
                    return f"needs a penalty with a {need} method, such as L1"
        return None

    def check_supported(self, problem: JointProblem) -> None:
        """Raise `UnsupportedProblemError`, with a remedy, for an `objection` or a missing back end.

        Parameters
        ----------
        problem : JointProblem
            Any problem.
        """
        if objection := self.objection(problem):
            able = preferred(problem)
            remedy = f": use {able[0].name}" if able else _why_not_free(problem)
            raise UnsupportedProblemError(f"{self.name} {objection}{remedy}")
        self.check_installed()

    def check(self, problem: JointProblem) -> None:
        """Raise a `ValueError` that gives a remedy, unless it supports a problem and the work would fit.

        Parameters
        ----------
        problem : JointProblem
            Any problem.
        """
        self.check_supported(problem)
        self.check_size(problem.presolved(self.invariances).problem)

    def __call__(self, problem: JointProblem, run: Run) -> Point:
        self.check_supported(problem)
        with run.presolved(self.invariances) as presolved:
            # A race gives the solver a twin of the run's problem.
            own = presolved if problem is presolved.stated else problem.presolved(self.invariances)
            self.check_size(own.problem)
            if problem.is_hard_margin:
                point = approach_hard_margin(self.minimize, own.problem, run)
            else:
                point = self.minimize(own.problem, run)
        return point if own.problem is problem else own.restored(own.problem.checked_point(point))


SOLVERS: dict[str, Algorithm] = {}
_PREFERENCES: dict[str, float] = {}


def register(solver: Algorithm, preference: float | None = None) -> None:
    """Make a solver known by its name, to `solve` and to `wgi.benchmark`.

    Parameters
    ----------
    solver : Algorithm
        A family's bare name means the first that was registered.
    preference : float, optional
        `solve`'s default is the solver of least preference that can honour the problem.
    """
    SOLVERS[solver.name] = solver
    if preference is not None:
        _PREFERENCES[solver.name] = preference


def solver_name(solver: Any) -> str:
    return str(getattr(solver, "name", None) or getattr(solver, "__name__", type(solver).__name__))


def is_registered(solver: Any) -> bool:
    """Whether what it declares can be believed. A user's subclass may have changed anything."""
    return type(solver) in map(type, SOLVERS.values())


def preferred(problem: JointProblem) -> list[Algorithm]:
    """The solvers with a preference that can honour `problem`, in its order."""
    ranked = (SOLVERS[name] for name in sorted(_PREFERENCES, key=_PREFERENCES.__getitem__))
    return [solver for solver in ranked if solver.objection(problem) is None]


def default_solver(problem: JointProblem) -> Algorithm:
    if able := preferred(problem):
        return able[0]
    reasons = ": " + "; ".join(f"{name} {SOLVERS[name].objection(problem)}" for name in _PREFERENCES)
    raise UnsupportedProblemError(f"no solver can honour this problem{_why_not_free(problem) or reasons}")


def _why_not_free(problem: JointProblem) -> str:
    if problem.n_heads is not None or not set(problem.terms) & set(FACTOR_TERMS):
        return ""
    return (
        ": free heads need a convex problem in W, which a term on the factors w and r is not. "
        "Set n_heads, or write the term in W, as a matrix_penalty or matrix_constraints"
    )
