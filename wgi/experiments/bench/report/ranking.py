"""The table of problems by solvers, with each problem's winner and each solver's geometric mean."""

from dataclasses import dataclass
from math import inf
from statistics import geometric_mean

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.experiments.bench.report.rows import DIVERGED, fields, problem_parts, problem_title, varying
from wgi.experiments.tables import MISSING, Bold, number, significant
from wgi.solvers import Status

HEADLINE = "seconds_to_threshold"
_CAPTIONS = {
    "seconds": "Seconds to the end of the run",
    "cpu_seconds": "CPU seconds to the end of the run",
    "n_iter": "Iterations",
    "peak_mb": "Peak memory in MB",
    "objective": "The final objective",
}

_DIGITS = 2
_OBJECTIVE_DIGITS = 4
_LIMITS = (Status.TIME_LIMIT, Status.MAX_ITER)
# A clock can read zero, which has no logarithm.
_SMALLEST = 1e-9


@dataclass(frozen=True)
class _Figure:
    """A figure that is known to lie from `low` to `high`, and what to show if that says nothing.

    One that `is_short` is the cost of a run that ended short of the threshold. It is shown, but beats none.
    """

    low: float
    high: float
    otherwise: str = MISSING
    is_short: bool = False

    @property
    def as_rival(self) -> "_Figure":
        return _NO_FIGURE if self.is_short else self

    @property
    def is_exact(self) -> bool:
        return self.low == self.high < inf

    def text(self, digits: int = _DIGITS) -> str:
        if self.is_exact:
            return significant(self.low, digits)
        if 0 < self.low < inf:
            return f">{significant(self.low, digits)}"
        return f"<{significant(self.high, digits)}" if 0 < self.high < inf else self.otherwise


_NO_FIGURE = _Figure(inf, inf)


@dataclass(frozen=True)
class Ranking:
    """`table` starts with `n_keys` columns that name the problem, and ends in `n_totals` rows of totals."""

    table: pd.DataFrame
    caption: str
    n_keys: int
    n_totals: int


def rankings(rows: pd.DataFrame, quantity: str = HEADLINE, baseline: str | None = None) -> list[Ranking]:
    """A table for each group of problems that the same solvers ran, from rows that are `labelled`."""
    rows = rows[rows["fresh"]]
    require_baseline(rows, baseline)
    return [_ranking(runs, quantity, baseline) for runs in fields(rows)]


def require_baseline(rows: pd.DataFrame, baseline: str | None) -> None:
    if baseline is not None and baseline not in set(rows["solver"]):
        raise InputError(f"the baseline must be one of the solvers: {', '.join(rows['solver'].unique())}")


def _ranking(rows: pd.DataFrame, quantity: str, baseline: str | None) -> Ranking:
    solvers = list(rows["solver"].unique())
    keys = varying(rows)
    is_objective = quantity == "objective"
    digits = _OBJECTIVE_DIGITS if is_objective else _DIGITS
    maximize = is_objective and bool(rows["maximize"].any())

    figures = []
    lines = []
    for _, runs in rows.groupby("posed"):
        figures.append([_figure(runs[runs["solver"] == name], quantity) for name in solvers])
        lines.append([*(_key(runs.iloc[0], name) for name in keys), *_marked(figures[-1], digits, maximize)])
    caption = _caption(rows, quantity, keys, [cell for line in lines for cell in line[len(keys) :]])
    totals = {} if is_objective or len(lines) == 1 else _totals(figures, quantity)
    blanks = [""] * (len(keys) - 1)
    lines += [[label, *blanks, *cells] for label, cells in totals.items()]
    table = pd.DataFrame(lines, columns=[*keys, *solvers], dtype=object)

    if baseline in solvers and len(solvers) > 1 and not is_objective:
        leads = [_lead(own, solvers.index(baseline)) for own in figures]
        below = [_mean(leads).text(), ""][: len(totals)]
        table.insert(
            table.shape[1], "lead", [*(lead.text() for lead in leads), *below], allow_duplicates=True
        )
        caption += f" The lead is the best other solver's figure over that of {baseline}."
    return Ranking(table, caption, len(keys), len(totals))


def _totals(figures: list[list[_Figure]], quantity: str) -> dict[str, list[str]]:
    """The rows below the problems, by their labels. `figures` has a list for each problem."""
    by_solver = [list(own) for own in zip(*figures, strict=True)]
    means = [_mean(own) for own in by_solver]
    totals = {"Geometric mean": _marked(means)}
    counts = [sum(figure.high < inf for figure in own) for own in by_solver]
    if quantity == HEADLINE and min(counts) < len(figures):
        totals["Reached"] = [f"{count}/{len(figures)}" for count in counts]
    return totals


def _key(run: pd.Series, name: str) -> str:
    if name == "C":
        return number(run["C"], "g" if pd.isna(run["path"]) else ".3g")
    return str(run[name]) or MISSING


def _figure(runs: pd.DataFrame, quantity: str) -> _Figure:
    """The median over one solver's seeds. A run that a limit has stopped would have taken longer."""
    values = runs[quantity].where(runs["feasible"]).fillna(inf)
    if quantity != HEADLINE:
        is_cut = (runs["status"] == Status.TIME_LIMIT) & (quantity not in ("objective", "peak_mb"))
        high = values.mask(is_cut, inf).median()
        has_missed = quantity != "objective" and runs[HEADLINE].fillna(inf).median() == inf
        return _Figure(values.median(), high, is_short=has_missed and high < inf)
    spent = np.minimum(runs["seconds"], runs["time_limit"])
    is_stopped = runs["status"].isin(_LIMITS) | (runs["raced_to"] > runs["threshold"])
    at_least = values.mask(is_stopped & (values == inf), spent)
    # A path is timed whole, and a first record may come long after a looser threshold was passed.
    first_seconds = runs["history"].map(lambda history: history[0][1] if history else inf)
    is_coarse = runs["path"].notna() | (values == first_seconds)
    at_least = at_least.mask(is_coarse & (runs["raced_to"] < runs["threshold"]) & (values < inf), 0.0)
    final = runs["suboptimality"].fillna(inf).median()
    if final < inf and not (runs["status"] == DIVERGED).any():
        otherwise = f"+{significant(100 * final)}%"
    else:
        otherwise = MISSING if (runs["status"] == Status.REFUSED).all() else "failed"
    return _Figure(at_least.median(), values.median(), otherwise)


def _marked(figures: list[_Figure], digits: int = _DIGITS, maximize: bool = False) -> list[str]:
    """Their texts, with the best in bold, and also any that reads the same."""
    texts = [figure.text(digits) for figure in figures]
    rivals = [figure.as_rival for figure in figures]
    exact = [rival.low for rival in rivals if rival.is_exact]
    # A solver that was stopped early may yet be the best.
    if not exact or len(figures) == 1 or min(rival.low for rival in rivals) < min(exact):
        return texts
    winner = significant(max(exact) if maximize else min(exact), digits)
    return [
        Bold(text) if rival.text(digits) == winner else text
        for text, rival in zip(texts, rivals, strict=True)
    ]


def _lead(figures: list[_Figure], baseline: int) -> _Figure:
    """The best of the other figures over the one at that position."""
    others = [figure.as_rival for figure in figures]
    own = others.pop(baseline)
    low = min(figure.low for figure in others)
    high = min(figure.high for figure in others)
    if inf in (own.low, low):
        return _NO_FIGURE
    return _Figure(low / max(own.high, _SMALLEST), high / max(own.low, _SMALLEST))


def _mean(figures: list[_Figure]) -> _Figure:
    """A bound if any figure is one, and nothing if any is missing: no problem is left out of a mean."""
    if any(figure.low == inf for figure in figures):
        return _NO_FIGURE
    lows = [figure.low for figure in figures]
    highs = [figure.high for figure in figures]
    is_short = any(figure.is_short for figure in figures)
    return _Figure(_geometric_mean(lows), _geometric_mean(highs), is_short=is_short)


def _geometric_mean(values: list[float]) -> float:
    return geometric_mean(values) if min(values) > 0 else 0.0


def _caption(rows: pd.DataFrame, quantity: str, keys: list[str], cells: list[str]) -> str:
    """What the figures are, what all the problems share, and what the signs among the `cells` mean."""
    first = rows.iloc[0]
    shared = problem_title(first, [name for name in problem_parts(first) if name not in keys])
    what = _CAPTIONS.get(quantity)
    if what is None:
        target = _reference_name(rows)
        along = "" if pd.isna(first["path"]) else f" at each of {first['path']:g} values of C"
        what = f"Seconds to come within {first['threshold']:g} of the {target}{along}"
    sentences = [f"{what} ({shared})." if shared else f"{what}."]
    if rows["seed"].nunique() > 1:
        sentences.append("Medians over the seeds.")
    signs = {cell[0] for cell in cells}
    if (rows["raced_to"].dropna() != first["threshold"]).any() and signs & {"<", ">"}:
        sentences.append("A run marked < or > was made for another threshold, or stopped by a limit.")
    elif ">" in signs:
        sentences.append("A limit stopped the runs marked >.")
    n_short = rows[HEADLINE].isna().sum()
    if n_short and quantity not in (HEADLINE, "objective"):
        sentences.append(
            f"The work is unequal: {n_short} of {len(rows)} runs did not reach the threshold, and cannot win."
        )
    if "+" in signs:
        sentences.append("A percentage is how far away a solver ended.")
    return " ".join(sentences)


def _reference_name(rows: pd.DataFrame) -> str:
    is_proved = rows["optimum_gap"].notna()
    if is_proved.all():
        return "proved optimum"
    return "proved optimum, or else the best point found" if is_proved.any() else "best point found"
