"""The solvers of a race, each with its options."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial, update_wrapper
from typing import Any

from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.experiments.identity import VERSION_MARK, fingerprint
from wgi.methods.brackets import Variant, titled, variants
from wgi.solvers._common.algorithm import Algorithm
from wgi.solvers.driver import named_solver, solver_name
from wgi.solvers.ratio_solvers import RATIO_SOLVERS
from wgi.solvers.user_code import UserCode, user_code

_STARTS = ("unweighted", "lda", "random")
# The arguments of `solve` that a race sets, for all of its solvers or in one's brackets.
SETTINGS = ("tol", "max_iter", "time_limit", "init")


@dataclass(frozen=True, eq=False)
class Entrant:
    """A `solver` that was made with the `keywords`, or `UserCode` that takes them; and its own `settings`."""

    solver: Any
    keywords: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.solver, Algorithm):
            self.solver.check_installed()

    @cached_property
    def identity(self) -> tuple[str, str]:
        """The fingerprints of which solver this is, and of the version of any user's code in it."""
        files = [part for part in (self.solver, *self.keywords.values()) if isinstance(part, UserCode)]
        if not files:
            name, _, version = fingerprint(self.solver).partition(VERSION_MARK)
            return name, version
        options = {key: str(value) if value in files else value for key, value in self.keywords.items()}
        return fingerprint(self.solver.name, options), fingerprint([code.version() for code in files])

    def load(self) -> Any:
        """The solver with its keywords, which a class takes when it is made."""
        if not isinstance(self.solver, UserCode):
            return self.solver
        solver = self.solver.load()
        signature = inspect.signature(solver)
        only_settings = self.settings.keys() - signature.parameters.keys()
        keywords = {key: value for key, value in self.keywords.items() if key not in only_settings}
        if isinstance(solver, type):
            return solver(**keywords)
        if not keywords:
            return solver
        signature.bind_partial(**keywords)
        return update_wrapper(partial(solver, **keywords), solver)


def checked_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The `SETTINGS` among `given`. None leaves one open, but there is always a time limit."""
    found = {key: given[key] for key in SETTINGS if key in given}
    if found.get("tol") is not None:
        found["tol"] = check_number("tol", found["tol"], allow_zero=True)
    if found.get("max_iter") is not None:
        found["max_iter"] = check_count("max_iter", found["max_iter"])
    if "time_limit" in found:
        found["time_limit"] = check_number("time_limit", found["time_limit"], allow_infinite=True)
    if found.get("init") is not None:
        found["init"] = _checked_start(found["init"])
    return found


def _checked_start(init: Any) -> Any:
    if callable(init) or (isinstance(init, str) and init in _STARTS):
        return init
    if code := user_code(init, "start"):
        return code
    raise InputError(f"init must be one of {', '.join(_STARTS)}, or file.py:function, not {init!r}")


def entrants(given: Any, title: str | None = None) -> Iterator[tuple[str, Entrant]]:
    """Each solver that `given` stands for, with its name: `title` if there is one."""
    if isinstance(given, partial):
        yield title or titled(solver_name(given.func), given.keywords), Entrant(given)
    elif not isinstance(given, str):
        yield title or solver_name(given), Entrant(named_solver(given))
    else:
        found = variants(given)
        for variant in found:
            swept = variant.written if len(found) > 1 else {}
            yield variant.title if title is None else titled(title, swept), _entrant(variant)


def _entrant(variant: Variant) -> Entrant:
    name, options, _ = variant
    if code := user_code(name, "solver"):
        settings = dict(options)
        if settings.get("init") not in _STARTS and not user_code(settings.get("init"), "start"):
            # The user's function may have starts of its own.
            settings.pop("init", None)
        return Entrant(code, options, checked_settings(settings))
    if name in RATIO_SOLVERS:
        _check_options(name, options, {})
        return Entrant(name, {}, checked_settings(options))
    solver: Any = named_solver(name)
    defaults = {item.name: getattr(solver, item.name) for item in fields(solver)}
    _check_options(name, options, defaults)
    own = {key: user_code(value, key) or value for key, value in options.items() if key in defaults}
    # An `init` is a setting even where the solver has one of its own, which would yield to the race's.
    own.pop("init", None)
    return Entrant(replace(solver, **own), own, checked_settings(options))


def _check_options(name: str, options: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    known = list(dict.fromkeys([*defaults, *SETTINGS]))
    for key, value in options.items():
        if key not in known:
            raise InputError(f"{name} has no option {key!r}: it takes {', '.join(known)}")
        default = defaults.get(key)
        kind = int | float if isinstance(default, float) else type(default)
        # A solver checks its other fields itself, since they take several kinds of value.
        if isinstance(default, int | float | dict) and not isinstance(value, kind):
            raise InputError(f"{key} of {name} must be like {default!r}, not {value!r}")
