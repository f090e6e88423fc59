"""A model's explanations for a data set: a row an instance, with a ranking and how good that is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wgi.core.errors import InputError, warn
from wgi.core.types import Array, Floats, Ints
from wgi.datasets.carried import flat_columns
from wgi.datasets.dataset import Dataset, ids_of
from wgi.estimators.inspection import class_scores, task_of
from wgi.io.faults import counted, listed
from wgi.methods.alignment import usual_positive
from wgi.methods.explanation import Explanation, explain
from wgi.methods.metrics import auc, one_against_rest
from wgi.methods.prediction import held_out_caveat, named_columns, parts_of, score_names

_INSTANCES_A_TABLE = 200_000


class Explained(NamedTuple):
    """A run of bags. `evidence` ranks its instances, and is None if the model treats all alike."""

    data: Dataset
    table: pd.DataFrame
    evidence: Floats | None
    toward: Array

    def ranked(self) -> Floats:
        if self.evidence is None:
            raise InputError("this model has no shares and weighs all instances alike, so it ranks none")
        return self.evidence

    def top(self, count: int) -> pd.DataFrame:
        """The rows of each bag's `count` first instances, in order of rank."""
        order = np.lexsort((-self.ranked(), _owners(self.data)))
        return self.table.iloc[order[self.table["instance"].to_numpy() < count]]


class Explainer:
    """Ranks instances by their importance `toward` one class, label or target.

    By default that is, of two classes, the one whose bags hold the marked instances, or else the later;
    the first target; and otherwise the class or label with a bag's highest score. A model with neither
    shares nor importances is ranked by its weights.

    A table has `bag`, `instance`, `weight`, `share` and `bias` (or `importance`) and `score`, numbered by
    head or named by score where there are several. The instance labels and carried columns follow: `coords`
    as `coords_x` and `coords_y`, and a name that is taken with `carried_` before it.
    """

    def __init__(self, model: Any, data: Dataset, toward: str | None = None) -> None:
        self.model = model
        self.data = data
        self.names = score_names(model).astype(str)
        self._is_binary = task_of(model) == "classification" and len(self.names) == 2
        self._marks = self._marks_of(data.instance_labels)
        if toward is not None and toward not in self.names:
            raise InputError(f"the model has no score for {toward!r}, but for {listed(self.names.tolist())}")
        if toward is None and self._is_binary:
            toward = self._marked_class()
        elif toward is None and (task_of(model) == "regression" or len(self.names) == 1):
            toward = str(self.names[0])
        self.toward = toward

    def _marks_of(self, labels: Array | None) -> tuple[Array, str | None] | None:
        """The instance labels as text, "" if unknown; and the positive one, or None if they are classes."""
        if labels is None:
            return None
        codes, distinct = pd.factorize(labels)
        texts = [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in distinct.tolist()]
        known = set(texts) - {""}
        marks = np.array([*texts, ""])[codes]
        # Among more than two classes, 0 and 1 only mark the instances that matter.
        if known <= set(self.names) and (self._is_binary or not known <= {"0", "1"}):
            return marks, None
        return (marks, usual_positive(np.array(list(known)))) if len(known) == 2 else None

    def _marked_class(self) -> str:
        data = self.data
        if self._marks and self._marks[1] is not None and data.labels is not None and data.labels.ndim == 1:
            holders = data.labels[np.unique(_owners(data)[self._marks[0] == self._marks[1]])].astype(str)
            if (holders == self.names[0]).sum() > (holders == self.names[1]).sum():
                return str(self.names[0])
        return str(self.names[1])

    def _directions(self, scores: Floats) -> tuple[Array, Ints, float]:
        """For each bag the name to rank toward, and the column of its score; and that score's sign."""
        if self.toward is None:
            best = scores.argmax(axis=1)
            return self.names[best], best, 1.0
        positions = np.full(len(scores), self.names.tolist().index(self.toward))
        if not self._is_binary:
            return self.names[positions], positions, 1.0
        sign = -1.0 if self.toward == self.names[0] else 1.0
        return self.names[positions], np.zeros_like(positions), sign

    def strongest_bags(self, count: int) -> Ints:
        scores = class_scores(self.model, self.data.bags)
        _, columns, sign = self._directions(scores)
        if task_of(self.model) == "classification":
            scores = one_against_rest(scores)
        return np.argsort(-sign * scores[np.arange(len(scores)), columns], kind="stable")[:count]

    def _runs(self) -> Iterator[Explained]:
        n = len(self.data.bags)
        step = max(1, _INSTANCES_A_TABLE * n // self.data.bags.n_instances)
        for start in range(0, n, step):
            yield self.explained(np.arange(start, min(n, start + step)), is_first=start == 0)

    def explained(self, bags: Ints, is_first: bool = False) -> Explained:
        part = self.data.subset(bags)
        found = explain(self.model, part.bags)
        owners = _owners(part)
        if is_first and found.shares is None:
            warn(found.meaning)
        toward, columns, sign = self._directions(found.scores)
        evidence = None
        if found.importance is not None:
            evidence = sign * found.importance[np.arange(len(owners)), columns[owners]]
        elif not np.allclose(found.weights * part.bags.sizes[owners, None], 1):
            evidence = found.weights.mean(axis=1)
        return Explained(part, self._table(ids_of(self.data)[bags], part, found), evidence, toward)

    def _table(self, ids: Array, part: Dataset, found: Explanation) -> pd.DataFrame:
        owners = _owners(part)
        names = self.names
        columns = {"bag": ids[owners], "instance": np.arange(len(owners)) - part.bags.offsets[owners]}
        columns |= named_columns("weight", found.weights, np.arange(1, found.weights.shape[1] + 1))
        if found.shares is not None and found.bias is not None:
            columns |= named_columns("share", found.shares, names)
            columns |= named_columns("bias", np.tile(found.bias, (len(owners), 1)), names)
        elif found.importance is not None:
            columns |= named_columns("importance", found.importance, names)
        columns |= named_columns("score", found.scores[owners], names)
        if part.instance_labels is not None:
            columns["instance_label"] = part.instance_labels
        for name, values in flat_columns(part.carried).items():
            while name in columns:
                name = f"carried_{name}"
            columns[name] = values
        return pd.DataFrame(columns)

    def tables(self, top: int | None, notes: list[str], *, shared_groups: bool) -> Iterator[pd.DataFrame]:
        """All rows, or each bag's `top` ones. After the last, `notes` gets those on the instance AUC."""
        evidence = []
        toward = []
        for run in self._runs():
            yield run.table if top is None else run.top(top)
            if run.data.instance_labels is not None and run.evidence is not None:
                evidence.append(run.evidence)
                toward.append(run.toward)
        if sum(map(len, toward)) == len(self.data.bags):
            notes.extend(self._auc_notes(np.concatenate(evidence), np.concatenate(toward), shared_groups))

    def _auc_notes(self, evidence: Floats, toward: Array, shared_groups: bool) -> Iterator[str]:
        """How well `evidence` for all instances, ranked `toward` a name a bag, finds the marked ones."""
        if self._marks is None:
            yield "no instance AUC: the instance labels are neither two values nor the model's classes"
            return
        marks, positive = self._marks
        owners = _owners(self.data)
        truth = marks == (toward[owners] if positive is None else positive)
        aim = "each bag's highest score" if self.toward is None else repr(self.toward)
        parts = parts_of(self.data)
        for part, chosen in parts.items():
            rows = np.flatnonzero(chosen[owners] & (marks != ""))
            place = part and f" on the {part} part"
            try:
                caveat = held_out_caveat(self.data, parts, part, shared_groups=shared_groups)
            except InputError as error:
                yield f"no instance AUC{place}, since {error}"
                continue
            if not 0 < truth[rows].sum() < len(rows):
                yield f"no instance AUC{place}: that needs instances of both kinds"
                continue
            by_bag = np.split(rows, np.flatnonzero(np.diff(owners[rows])) + 1)
            within = [auc(truth[own], evidence[own]) for own in by_bag if 0 < truth[own].sum() < len(own)]
            overall = f"{auc(truth[rows], evidence[rows]):.3f} over {counted(len(rows), 'instance')}"
            mean = within and f", and a mean of {np.mean(within):.3f} within {counted(len(within), 'bag')}"
            yield f"instance AUC{place}, toward {aim}: {overall}{mean or ''}"
            if caveat:
                yield caveat


def _owners(data: Dataset) -> Ints:
    return np.repeat(np.arange(len(data.bags)), data.bags.sizes)


def with_bags(data: Dataset, wanted: Sequence[str]) -> Dataset:
    """The bags with those ids, in that order."""
    ids = ids_of(data)
    positions = {name: position for position, name in enumerate(ids.astype(str).tolist())}
    if missing := [name for name in wanted if name not in positions]:
        raise InputError(f"{data.name} has no bag {listed(missing)}; its bags are {listed(list(positions))}")
    return replace(data, ids=ids).subset(np.array([positions[name] for name in dict.fromkeys(wanted)]))
