"""Racing solvers."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.experiments.bench.data import RaceData, built_in_suite, datasets_of, is_generated
from wgi.experiments.bench.entrants import checked_settings, entrants
from wgi.experiments.bench.jobs import Job, Plan
from wgi.experiments.bench.judging import judged
from wgi.experiments.bench.problems import USUAL, recipes
from wgi.experiments.bench.report.files import check_folder
from wgi.experiments.bench.schedule import run_jobs
from wgi.experiments.children import Progress
from wgi.experiments.identity import installed_libraries
from wgi.experiments.report import report
from wgi.io.files import AnyPath

T = TypeVar("T")

_USUAL_THRESHOLD = 1e-3


def benchmark(
    datasets: Any = None,
    solvers: Any = None,
    *,
    problems: Any = None,
    C: float | Iterable[float] | None = None,
    heads: int | str | Iterable[int | str | None] | None = None,
    path: int | None = None,
    raw: bool = False,
    threshold: float | None = None,
    seeds: int | Iterable[int] = 1,
    repeats: int = 2,
    time_limit: float = 60.0,
    tol: float | None = None,
    max_iter: int | None = None,
    init: Any = None,
    holdout: float | None = None,
    shared_groups: bool = False,
    out: AnyPath | None = None,
    rerun: bool = False,
    force: bool = False,
    draw: bool = True,
    client: Any = None,
    progress: Progress | None = None,
    check: Callable[[pd.DataFrame], None] | None = None,
) -> pd.DataFrame:
    """Time solvers to one accuracy on every data set, problem, C, rank and seed, as `wgi bench` does.

    Each run is made in a child process, from fresh state, on the training part. A solver that cannot honour
    its problem, crashes, hangs or returns nonsense gets a row with that status.

    Parameters
    ----------
    datasets : list or dict, optional
        Each is a `Dataset`, or anything that `read` takes; `synthetic[n_bags=[100,1000]]`, with any options
        of `make_bags`; or `file.py:function[options]`, which returns a `Dataset` or (bags, y). A dict names
        them. By default, a built-in suite.
    solvers : list or dict, optional
        Each is a name as for `solve`, `file.py:function`, or a function. Text may end in options, where a
        list sweeps: `alternating[proximal=[0,0.1],rescale=false]` or `mine.py:palm[step=[0.5,1]]`. Any
        solver takes `tol`, `max_iter`, `time_limit` and `init` there. A class whose instances are solvers
        takes its options when it is made. Each file imports the modules beside it, so `old/palm.py` can race
        `new/palm.py`. By default, those of wgi's solvers that suit each problem.
    problems : str, dict, callable or list of them, optional
        Text such as `loss=logistic,ridge=[0,1]`, or a dict, has the keys `loss`, `ridge`, `penalty`,
        `constraints`, `nonnegative`, `anchor`, `matrix_penalty`, `matrix_constraints`, `C` and `heads`. A
        loss, penalty or constraints may be `file.py:name`. A function, or `file.py:function[options]`, takes
        (bags, y) and must give the same `JointProblem` each time. `lda` or `lda[shrinkage=0.01]` is the
        ratio of `solve_ratio`, and takes its solvers. By default the hinge loss, or for numbers, which are
        not rescaled, the squared loss.
    C : float or iterable of float, optional
        The values of C, unless the problem's text states its own. By default a function's own, or else 1.
    heads : int, "free" or iterable of them, optional
        The ranks, likewise. With no `problems`, `lagrangian` and `nuclear` get a free rank by default, and
        the rest one head. With a problem's text, the named solvers all get the same: a free rank if the
        problem allows it and they include `nuclear` or are all `lagrangian`, and otherwise one head. A path
        has a free rank if the problem and all the solvers allow it.
    path : int, optional
        Make each run a warm-started path over this many values of C, which span a factor of 1,000. It ends
        at `C` if that is given. Otherwise it starts at the critical C, or without one ends at the problem's.
    raw : bool, default=False
        Do not standardise the bags. A function that returns a problem of matrices always gets them raw.
    threshold : float, optional
        The relative suboptimality to which each run is timed. By default `tol`, or else 1e-3.
    seeds : int or iterable of int, default=1
        How many seeds, or which. They seed `Run.rng` and the random start.
    repeats : int, default=2
        A row's figures are those of the run of median time among this many, or of the quicker of the middle
        two. None is started once they have taken half of the time limit.
    time_limit : float, default=60.0
        Seconds for each run. A solver that ignores it is killed a quarter of the limit and 2 s later.
    tol : float, optional
        For every solver. By default, on a convex problem or the ratio, the race finds one that takes the
        solver to the threshold; and at a fixed rank each has its own.
    max_iter : int, optional
        For every solver. By default, each one's own.
    init : {"unweighted", "lda", "random"}, str or callable, optional
        Where every solver starts. A function, or `file.py:function`, is as for `solve`. It is not timed.
    holdout : float, optional
        The share of the bags, from 0.05 to 0.95, to keep out of the problem, stratified and with groups
        whole. Each point is scored on them by the task's default metric. Data with a split of its own is
        scored on its test part instead. A function that makes matrices or covariates is called again with
        those bags appended, so it must make each from one bag alone, apart from centring them. If it does
        not, or makes other bags or targets, the row says that there is no figure.
    shared_groups : bool, default=False
        Go on where the data's own split has a group on both sides.
    out : path, optional
        A folder that gets each row as it finishes, in `runs.jsonl`.
    rerun : bool, default=False
        Repeat the runs that `out` already holds.
    force : bool, default=False
        Replace files in `out` that have a report's names, but are not an earlier report's.
    draw : bool, default=True
        Write the tables and plots of `report` to `out` as well.
    client : dask.distributed.Client or str, optional
        A cluster to run on, or its scheduler's address.
    progress : callable, optional
        Called with the numbers of finished runs and of all runs.
    check : callable, optional
        Called before the first run with their rows, which have no figures yet. It may raise to stop the race.

    Returns
    -------
    DataFrame
        A row for each run, with its settings, status, figures, history, metrics and environment.
        `seconds_to_threshold` is missing where the run never got there. `optimum` is the best objective
        known, and `optimum_gap` the gap to which that is proved, if it is. `wgi.plots.race` and
        `wgi.plots.scaling` draw these rows.

    Notes
    -----
    The page "Racing solvers" says how runs are timed, and when stored ones are used again.
    """
    settings = checked_settings({"tol": tol, "max_iter": max_iter, "time_limit": time_limit, "init": init})
    if threshold is None:
        threshold = settings["tol"] or _USUAL_THRESHOLD
    if path is not None and check_count("path", path) < 2:
        raise InputError("a path needs at least 2 values of C")
    if holdout is not None and not 0.05 <= check_number("holdout", holdout) <= 0.95:
        raise InputError(f"holdout must be a share of the bags, from 0.05 to 0.95, not {holdout}")
    entered = (pair for title, one in _titled(solvers) for pair in entrants(one, title))
    plan = Plan(
        solvers=None if solvers is None else _distinct(entered),
        costs=None if C is None else [check_number("C", value, allow_infinite=True) for value in _listed(C)],
        heads=None if heads is None else [_checked_heads(k) for k in _listed(heads)],
        path=path,
        seeds=list(seeds if isinstance(seeds, Iterable) else range(check_count("seeds", seeds))),
        settings=settings,
        threshold=check_number("threshold", threshold),
        repeats=check_count("repeats", repeats),
    )
    given = [problems] if isinstance(problems, Mapping) else _listed(problems)
    recipe_list = [USUAL] if problems is None else [recipe for one in given for recipe in recipes(one)]

    sources = _titled(built_in_suite() if datasets is None else datasets)
    check_folder(out, [source for _, source in sources if not is_generated(source)], force=force)
    named = _distinct((title or one.name, one) for title, source in sources for one in datasets_of(source))

    if out is not None:
        # A library may have been upgraded since this process last asked.
        installed_libraries.cache_clear()
    jobs: dict[tuple[str, str], Job] = {}
    for title, dataset in named.items():
        try:
            as_given = RaceData.of(dataset, holdout, shared_groups)
            usual = as_given if raw else as_given.standardized()
            for recipe in recipe_list:
                for job in plan.jobs(title, recipe.data_to_use(as_given, usual), recipe):
                    jobs.setdefault((title, job.row["run"]), job)
        except ValueError as error:
            raise type(error)(f"{title}: {error}") from None
    if not jobs:
        raise InputError("there is nothing to run: one of the lists, such as the solvers or seeds, is empty")
    if check is not None:
        check(pd.DataFrame([job.row for job in jobs.values()]))

    rows = run_jobs(list(jobs.values()), None if out is None else Path(out), rerun, client, progress)
    if out is not None and draw:
        report(out, threshold=plan.threshold, force=force)
    return pd.DataFrame(judged(rows))


def _listed(values: Any) -> list[Any]:
    is_single = isinstance(values, str | pd.DataFrame) or not isinstance(values, Iterable)
    return [values] if is_single else list(values)


def _checked_heads(heads: Any) -> int | None:
    if heads is None or str(heads).lower() in ("free", "none"):
        return None
    if not str(heads).isdigit() or int(heads) < 1:
        raise InputError(f"heads must be a whole number of at least 1, or free, not {heads!r}")
    return int(heads)


def _titled(items: Any) -> list[tuple[str | None, Any]]:
    if isinstance(items, Mapping):
        return [(str(title), item) for title, item in items.items()]
    return [(None, item) for item in _listed(items)]


def _distinct(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    named: dict[str, T] = {}
    for title, value in pairs:
        names = (title if copy == 1 else f"{title} ({copy})" for copy in count(1))
        named[next(name for name in names if name not in named)] = value
    return named
