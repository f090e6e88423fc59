"""The methods of a comparison, each with its settings and the method that it is paired with."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wgi.core.errors import InputError
from wgi.estimators.base import final_step, gives_numbers, unwrap
from wgi.experiments.evaluate.rows import BASELINE
from wgi.methods.brackets import Variant, titled, variants
from wgi.methods.catalogue import METHODS, UNWEIGHTED
from wgi.methods.named import checked_method_name, make_method, method_parameters

Methods = str | Iterable[str] | Mapping[str, Any] | None

CONTROLS = "controls"
_DEFINING = ("statistic", "weighting", "pool__statistic", "pool__weighting")


class Lineup:
    """`models` by title, and the `baselines` that they are paired with: None where that is `mean-var`.

    `shared` goes to every named method, and each of `params` and `tune` to those that take it.
    `search` has the options of `make_method` that say how to tune.
    """

    def __init__(
        self,
        methods: Methods,
        baseline: str | None,
        *,
        shared: dict[str, Any],
        params: Mapping[str, Any],
        tune: Mapping[str, Iterable[Any]],
        **search: Any,
    ) -> None:
        self._task = shared["task"]
        self._search = search
        if both := set(params) & set(tune):
            raise InputError(f"{min(both)} is both set and tuned: choose one")
        self._params = {key: value for key, value in (shared | dict(params)).items() if key not in tune}
        self._params["task"] = self._task
        # A generator would be spent on the first method.
        self._tune = {key: list(own) if isinstance(own, Iterator) else own for key, own in tune.items()}
        self._unused = {*params, *tune} - set(shared)
        self._tuned: set[str] = set()
        usual = [name for name, one in METHODS.items() if one.is_default and one.last_step(self._task)]
        entries = _entries(usual if methods is None else methods)
        if not entries:
            raise InputError("there are no methods to compare")
        is_by_control = baseline == CONTROLS and CONTROLS not in entries
        if baseline is not None and baseline not in entries and not is_by_control:
            (baseline, entry), *others = _entries(baseline).items()
            if others:
                raise InputError(f"the baseline must be one method, not {baseline} and {others[0][0]}")
            entries.setdefault(baseline, entry)

        kept = {BASELINE, baseline or BASELINE} if len(entries) > 1 else set()
        if is_by_control:
            kept = {BASELINE, *(one.control or BASELINE for one in METHODS.values())}
        self.models = {title: self._model(title, entry, title in kept) for title, entry in entries.items()}
        self.baselines: dict[str, str] | None = None
        if is_by_control:
            self.baselines = self._add_controls(entries)
        elif baseline is not None and baseline != BASELINE:
            self.baselines = dict.fromkeys(entries, baseline)
        if unused := sorted(self._unused):
            raise InputError(f"none of the methods {', '.join(self.models)} has a parameter {unused[0]!r}")
        if idle := set(tune) - self._tuned:
            raise InputError(f"{min(idle)} would be tuned for no method: each that has it sets its own")

    def _add_controls(self, entries: dict[str, Any]) -> dict[str, str]:
        controls = {
            title: control
            for title, entry in entries.items()
            if isinstance(entry, Variant) and (control := self._control(entry, self.models[title]))
        }
        if not controls:
            others = ", ".join(name for name, one in METHODS.items() if one.control)
            raise InputError(
                f"none of the methods has a control: those that do, on one statistic, are {others}"
            )
        for control in controls.values():
            if (title := control.title) not in self.models:
                self.models[title] = self._model(title, control, not METHODS[control.name].control)
        return {title: control.title for title, control in controls.items()}

    def _control(self, entry: Variant, model: Any) -> Variant | None:
        """With the method's own options that it takes too, or the difference would not be the weights'."""
        if (text := METHODS[entry.name].control) == UNWEIGHTED:
            steps = [step for one in getattr(model, "candidates", [model]) for step in unwrap(one).steps]
            text, *others = {
                str(step.statistic).replace("_", "-") for step in steps if hasattr(step, "statistic")
            }
            text = text if text in METHODS and not others else None
        if text is None:
            return None
        name, options, written = variants(text)[0]
        # Between two methods, an iteration of the one is nothing like one of the other.
        apart = {*_DEFINING, "max_iter"} if name != entry.name else set()
        takes = [key for key in entry.written if key in set(method_parameters(name, self._task)) - apart]
        options = {key: entry.options[key] for key in takes} | options
        if (name, options) == (entry.name, entry.options):
            return None
        return Variant(name, options, {key: entry.written[key] for key in takes} | written)

    def _model(self, title: str, entry: Any, is_baseline: bool) -> Any:
        model = self._named_model(title, entry, is_baseline) if isinstance(entry, Variant) else entry
        if gives_numbers(model) != (self._task == "regression"):
            raise InputError(
                f"{title} is a {type(final_step(model)).__name__}, which cannot serve {self._task}"
            )
        return model

    def _named_model(self, title: str, entry: Variant, is_baseline: bool) -> Any:
        """Options in brackets prevail over `METHOD.KEY`, and that over `KEY`, whether set or tuned."""
        known = set(make_method(entry.name, ordered=True, task=self._task).get_params())
        known.update(method_parameters(entry.name, self._task))
        source: dict[str, str] = {}
        for key in sorted([*self._params, *self._tune], key=lambda key: ("." in key, "[" in key)):
            owner, _, name = key.rpartition(".")
            # A baseline stays what its name says, unless it is named itself.
            is_fixed = is_baseline and key in _DEFINING
            if owner in ("", title, title.partition("[")[0]) and name in known and not is_fixed:
                self._unused.discard(key)
                source[name] = key
        if entry.options.get("task", self._task) != self._task:
            raise InputError(f"{title} names another task than the data's, which is {self._task}")
        source = {name: key for name, key in source.items() if name not in entry.options}
        self._tuned.update(source.values())
        fixed = {name: self._params[key] for name, key in source.items() if key in self._params}
        tuned = {name: self._tune[key] for name, key in source.items() if key in self._tune}
        return make_method(entry.title, tune=tuned, **self._search, **fixed)


def _entries(methods: str | Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
    """Each title, to an estimator or to a `Variant` of a named method."""
    if not isinstance(methods, Mapping):
        given = [methods] if isinstance(methods, str) else methods
        return {variant.title: variant for text in given for variant in _method_variants(text)}
    entries: dict[str, Any] = {}
    for title, method in methods.items():
        found = _method_variants(method) if isinstance(method, str) else [method]
        entries |= {titled(title, one.written) if len(found) > 1 else title: one for one in found}
    return entries


def _method_variants(text: str) -> list[Variant]:
    return [variant._replace(name=checked_method_name(variant.name)) for variant in variants(str(text))]
