"""Racing solvers."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.datasets import Dataset, load_digits, make_bags
from wgi.experiments.bench.entrants import checked_settings, entrants
from wgi.experiments.bench.pairings import pairings
from wgi.experiments.bench.problems import USUAL, RaceData, recipes
from wgi.experiments.bench.rows import Job, Row, Runner, measure_alone
from wgi.experiments.bench.table import current
from wgi.experiments.children import Progress, results
from wgi.experiments.evaluate.run import as_dataset
from wgi.experiments.identity import fingerprint
from wgi.experiments.report import BENCH_FILES, protect_inputs, report
from wgi.experiments.row_store import BENCH_ROWS, FORMAT_VERSION, append_row, finished_rows, note_resuming
from wgi.io.files import AnyPath
from wgi.solvers import Status
from wgi.solvers.user_code import UserCode

T = TypeVar("T")


def built_in_suite() -> list[Dataset]:
    digits = load_digits()
    return [
        replace(make_bags(200), name="synthetic-200x10"),
        replace(make_bags(500, n_features=15, random_state=1), name="synthetic-500x15"),
        replace(make_bags(150, n_features=8, n_classes=3, random_state=2), name="synthetic-3-classes"),
        replace(digits.subset(np.isin(digits.require_labels(), [3, 8])), name="digits-3-8"),
    ]


def benchmark(
    datasets: Any = None,
    solvers: Any = None,
    *,
    problems: Any = None,
    C: float | Iterable[float] | None = None,
    heads: int | str | Iterable[int | str | None] | None = None,
    seeds: int | Iterable[int] = 1,
    repeats: int = 2,
    time_limit: float = 60.0,
    tol: float | None = None,
    max_iter: int | None = None,
    init: str | None = None,
    holdout: float | None = None,
    out: AnyPath | None = None,
    rerun: bool = False,
    draw: bool = True,
    client: Any = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Race solvers on every data set, problem, C, number of heads and seed, as `wgi bench` does.

    Each run is made in a child process, on the standardised training part. A solver that cannot honour its
    problem, crashes, hangs or returns nonsense gets a row with that status.

    Parameters
    ----------
    datasets : list or dict, optional
        Each is a `Dataset`, or anything that `read` takes. A dict names them. By default, a built-in suite.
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
        (bags, y) and must give the same `JointProblem` each time. By default the hinge loss, or for numbers,
        which are not rescaled, the squared loss.
    C : float or iterable of float, optional
        The values of C, unless the problem's text states its own. By default a function's own, or else 1.
    heads : int, "free" or iterable of them, optional
        The ranks, likewise. With no `problems`, `lagrangian` and `nuclear` get a free rank by default, and
        the rest one head. With a problem's text, the named solvers all get the same: a free rank if the
        problem allows it and they include `nuclear` or are all `lagrangian`, and otherwise one head.
    seeds : int or iterable of int, default=1
        How many seeds, or which. They seed `Run.rng` and the random start.
    repeats : int, default=2
        A row's `seconds` is the median of this many solves, or of fewer for slow runs. They follow a
        warm-up, and leave out compiling and `Run.record`.
    time_limit : float, default=60.0
        Seconds for each solve. A solver that ignores it is killed a quarter of the limit and 2 s later.
    tol : float, optional
        For every solver. By default, each one's own.
    max_iter : int, optional
        For every solver. By default, each one's own.
    init : {"unweighted", "lda", "random"}, optional
        Where every solver starts. Finding the start is not timed.
    holdout : float, optional
        The share of the bags, from 0.05 to 0.95, to keep out of the problem, stratified and with groups
        whole. Each point is scored on them by the task's default metric. Data with a split of its own is
        scored on its test part instead. A function that makes matrices or covariates is called again with
        those bags appended, so it must make each from one bag alone, apart from centring them. If it does
        not, or makes other bags or targets, or overrides `scores`, the row says that there is no figure.
    out : path, optional
        A folder that gets each row as it finishes, in `runs.jsonl`.
    rerun : bool, default=False
        Repeat the runs that `out` already holds.
    draw : bool, default=True
        Write the tables and plots of `report` to `out` as well.
    client : dask.distributed.Client or str, optional
        A cluster to run on, or its scheduler's address.
    progress : callable, optional
        Called with the numbers of finished runs and of all runs.

    Returns
    -------
    DataFrame
        A row for each run, with its settings, fingerprints, status, figures, history, metrics, versions,
        BLAS and threads.

    Notes
    -----
    In the report, *best* is a problem's least objective at a feasible point, over all solvers and seeds. A
    run that ends more than 100 times its starting objective above that start has *diverged*. It is counted
    in the status and the legend, and left out of the medians, spreads and curves. The profile is of the
    time to come within the threshold of the best and stay there. Problems with other heads or other solvers
    get a panel of their own.

    A run is known by its data's fingerprint, its problem, its solver's code and every setting. The runs that
    `out` holds are skipped, unless they crashed or were refused. Within one folder:

    - Other settings get separate lines, such as `lagrangian (tol=0.01)`.
    - Different data, problems or solvers of one name get the start of their fingerprints: `train #3fa2c1`.
    - After an edit to wgi, to a solver's file or to a module beside it that it imports, the new runs replace
      that solver's earlier ones, on the problems that were raced again.
    - After such an edit to the file of a problem, loss, penalty or constraints, the new runs replace all the
      earlier ones on that problem, whatever their solver.

    Only wgi's own solvers and terms are reused, and files that import nothing but installed packages and the
    modules beside them. A Python function or object, and a file that imports from elsewhere or through
    `importlib`, counts as edited each time, so give such a problem all of its solvers at once.

    The machine, the libraries and any data file that a solver reads are not part of a run's identity, so use
    `rerun` after a change to them. The report warns when the runs on one problem differ in their versions,
    BLAS, threads or cores. Rows of formats 1 and 2 have no fingerprint, so they are reported apart from newer
    ones and never resumed.
    """
    costs = None if C is None else [check_number("C", value, allow_infinite=True) for value in _listed(C)]
    ranks = None if heads is None else [_checked_heads(k) for k in _listed(heads)]
    seeds = list(seeds if isinstance(seeds, Iterable) else range(check_count("seeds", seeds)))
    check_count("repeats", repeats)
    settings = checked_settings({"tol": tol, "max_iter": max_iter, "time_limit": time_limit, "init": init})
    if holdout is not None and not 0.05 <= check_number("holdout", holdout) <= 0.95:
        raise InputError(f"holdout must be a share of the bags, from 0.05 to 0.95, not {holdout}")
    entered = (pair for title, one in _titled(solvers) for pair in entrants(one, title))
    named = None if solvers is None else _distinct(entered)
    given = [problems] if isinstance(problems, Mapping) else _listed(problems)
    recipe_list = [USUAL] if problems is None else [recipe for one in given for recipe in recipes(one)]

    sources = _titled(built_in_suite() if datasets is None else datasets)
    if out is not None and draw:
        protect_inputs(out, BENCH_FILES, [source for _, source in sources])
    read = [(title, as_dataset(source)) for title, source in sources]

    jobs: dict[tuple[str, str], Job] = {}
    for title, dataset in _distinct((title or one.name, one) for title, one in read).items():
        try:
            data = RaceData.of(dataset, holdout)
            for recipe in recipe_list:
                for (pairing, entrant), seed in product(pairings(data, recipe, named, costs, ranks), seeds):
                    row: Row = {"data": title} | pairing | {"seed": seed} | settings | entrant.settings
                    row |= {"data_id": data.id} | entrant.identity
                    # The names of the data and the problem do not count: their fingerprints stand for them.
                    row["run"] = fingerprint(row | {"data": None, "problem": None}, repeats)
                    jobs.setdefault((title, row["run"]), Job(row, data, recipe, entrant, repeats))
        except ValueError as error:
            raise type(error)(f"{title}: {error}") from None
    if not jobs:
        raise InputError("there is nothing to run: one of the lists, such as the solvers or seeds, is empty")

    path = None if out is None else Path(out, BENCH_ROWS)
    rows = _measured(list(jobs.values()), path, rerun, client, progress)
    if out is not None and draw:
        report(out)
    return pd.DataFrame(rows)


def _measured(jobs: list[Job], path: Path | None, rerun: bool, client: Any, progress: Any) -> list[Row]:
    rows: dict[int, Row] = {}
    if path is not None:
        # Read even for a rerun, so that a file of a newer release is refused before the work.
        stored = _reusable(path)
        runs = [] if rerun else [job.row["run"] for job in jobs]
        rows = {at: stored[run] | jobs[at].row for at, run in enumerate(runs) if run in stored}
        note_resuming(len(rows), len(jobs), "runs", path)
    waiting = [position for position in range(len(jobs)) if position not in rows]
    with closing(Runner()) as runner:
        for entrant in dict.fromkeys(jobs[position].entrant for position in waiting):
            if isinstance(entrant.solver, UserCode):
                runner.check(entrant)
        work = [partial(runner.measure if client is None else measure_alone, jobs[at]) for at in waiting]
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        for place, row in results(work, 1, client):
            rows[waiting[place]] = row
            if path is not None:
                append_row(path, {"format": FORMAT_VERSION} | row)
            if progress:
                progress(len(rows), len(jobs))
    return [rows[position] for position in sorted(rows)]


def _reusable(path: Path) -> dict[str, Row]:
    """A crash, or a refusal for want of memory, may have been the machine's doing: those are tried again."""
    stored = [row for row in finished_rows(path) if "run" in row]
    try:
        standing = [stored[position] for position in current(pd.DataFrame(stored)).index] if stored else []
        sound = (row for row in standing if row["status"] not in (Status.CRASHED, Status.REFUSED))
        return {row["run"]: {key: row[key] for key in row if key != "format"} for row in sound}
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__} {error}") from None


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
        names = (title + (f" ({copy})" if copy > 1 else "") for copy in count(1))
        named[next(name for name in names if name not in named)] = value
    return named
