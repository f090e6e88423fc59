"""The methods of a comparison, each with its settings and the method that it is paired with."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from wgi.core.errors import InputError
from wgi.estimators.inspection import final_step, gives_numbers, unwrap
from wgi.experiments.evaluate.rows import BASELINE
from wgi.experiments.identity import installed_libraries
from wgi.methods.brackets import Variant, titled, variants
from wgi.methods.catalogue import METHODS, UNWEIGHTED
from wgi.methods.named import checked_method_name, make_method, method_parameters
from wgi.solvers.user_code import UserCode, user_code

Methods = str | Iterable[str] | Mapping[str, Any] | None

CONTROLS = "controls"
_DEFINING = ("statistic", "weighting", "pool__statistic", "pool__weighting")
_NAMES_CODE = re.compile(r".+\.py:\w+", re.IGNORECASE)
# The folders of an absolute path to a user's file, at the start of a title or of an option's value.
_FOLDERS = re.compile(r"(?<![^=])(/|[A-Za-z]:\\)([^=]*[/\\])?(?=[^/\\=]+\.py:)", re.IGNORECASE)


class _LoadedOnArrival(NamedTuple):
    """Unpickling this runs the user's file, so that a worker finds the modules which that file imports."""

    code: UserCode

    def __reduce__(self) -> tuple[Any, ...]:
        return UserCode.load, (self.code,)


class Entry(NamedTuple):
    """An unfitted `model`, after the user's `files` that it needs. Equal `identity` means equal results."""

    files: list[_LoadedOnArrival]
    model: Any
    identity: Any


class Lineup:
    """`entries` by title, and the `baselines` that they are paired with: None where that is `mean-var`.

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
        given = _titled(usual if methods is None else methods)
        if not given:
            raise InputError("there are no methods to compare")
        is_by_control = baseline == CONTROLS and CONTROLS not in given
        if baseline is not None and baseline not in given and not is_by_control:
            (baseline, method), *others = _titled(baseline).items()
            if others:
                raise InputError(f"the baseline must be one method, not {baseline} and {others[0][0]}")
            given.setdefault(baseline, method)

        kept = {BASELINE, baseline or BASELINE} if len(given) > 1 else set()
        if is_by_control:
            kept = {BASELINE, *(one.control or BASELINE for one in METHODS.values())}
        self.entries = {title: self._entry(title, method, title in kept) for title, method in given.items()}
        self.baselines: dict[str, str] | None = None
        if is_by_control:
            self.baselines = self._add_controls(given)
        elif baseline is not None and baseline != BASELINE:
            self.baselines = dict.fromkeys(given, baseline)
        if unused := sorted(self._unused):
            raise InputError(f"none of the methods {', '.join(self.entries)} has a parameter {unused[0]!r}")
        if idle := set(tune) - self._tuned:
            raise InputError(f"{min(idle)} would be tuned for no method: each that has it sets its own")

    def _add_controls(self, given: dict[str, Any]) -> dict[str, str]:
        controls = {}
        for title, method in given.items():
            is_built_in = isinstance(method, Variant) and method.name in METHODS
            if is_built_in and (control := self._control(method, self.entries[title].model)):
                controls[title] = control
        if not controls:
            others = ", ".join(name for name, one in METHODS.items() if one.control)
            raise InputError(
                f"none of the methods has a control: those that do, on one statistic, are {others}"
            )
        for control in controls.values():
            if (title := without_folders(control.title)) not in self.entries:
                self.entries[title] = self._entry(title, control, not METHODS[control.name].control)
        return {title: without_folders(control.title) for title, control in controls.items()}

    def _control(self, entry: Variant, model: Any) -> Variant | None:
        """With the method's own options that it takes too, or the difference would not be the weights'."""
        if (text := METHODS[entry.name].control) == UNWEIGHTED:
            steps = [step for one in getattr(model, "candidates", [model]) for step in unwrap(one).steps]
            statistics = {
                str(step.statistic).replace("_", "-") for step in steps if hasattr(step, "statistic")
            }
            text = statistics.pop() if len(statistics) == 1 and statistics <= set(METHODS) else None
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

    def _entry(self, title: str, method: Any, is_baseline: bool) -> Entry:
        if isinstance(method, Variant):
            entry = self._named_entry(title, method, is_baseline)
        else:
            entry = Entry([], method, identity=method)
        if gives_numbers(entry.model) != (self._task == "regression"):
            kind = type(final_step(entry.model)).__name__
            raise InputError(f"{title} is a {kind}, which cannot serve {self._task}")
        return entry

    def _named_entry(self, title: str, entry: Variant, is_baseline: bool) -> Entry:
        """Options in brackets prevail over `METHOD.KEY`, and that over `KEY`, whether set or tuned."""
        known = {"task", *method_parameters(entry.name, self._task)}
        if entry.name in METHODS:
            known.update(make_method(entry.name, ordered=True, task=self._task).get_params())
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
        model = make_method(entry.title, tune=tuned, **self._search, **fixed)
        files = _user_files([entry.name, *entry.options.values(), *fixed.values(), *tuned.values()])
        if not files:
            return Entry([], model, identity=model)
        # What the user's code builds has no lasting fingerprint, but its text and its options have.
        versions = [(code.name, code.version()) for code in files]
        identity = entry.title, fixed, tuned, self._search, versions, installed_libraries()
        return Entry(list(map(_LoadedOnArrival, files)), model, identity)


def _user_files(values: Iterable[Any]) -> list[UserCode]:
    """The code that `values`, or lists among them, name as `file.py:name`."""
    files = []
    for value in values:
        if isinstance(value, list | tuple):
            files += _user_files(value)
        elif isinstance(value, str) and _NAMES_CODE.fullmatch(value) and (code := user_code(value, "method")):
            files.append(code)
    return files


def without_folders(title: str) -> str:
    """A report is passed on, so it names a user's file without saying where that lay."""
    return _FOLDERS.sub("", title)


def _titled(methods: str | Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
    """Each title, to an estimator or to a `Variant` of a named method."""
    found: dict[str, Any] = {}
    if isinstance(methods, Mapping):
        for title, method in methods.items():
            own = _method_variants(method) if isinstance(method, str) else [method]
            found |= {titled(title, one.written) if len(own) > 1 else title: one for one in own}
        return found
    for text in [methods] if isinstance(methods, str) else methods:
        for variant in _method_variants(text):
            title = without_folders(variant.title)
            if found.setdefault(title, variant).title != variant.title:
                raise InputError(f"two methods would be called {title}: give their files by relative paths")
    return found


def _method_variants(text: str) -> list[Variant]:
    return [variant._replace(name=checked_method_name(variant.name)) for variant in variants(str(text))]
