"""An estimator's parameters, each written once."""

from collections.abc import Callable
from dataclasses import MISSING, field, make_dataclass
from inspect import get_annotations
from typing import Any, TypeVar, dataclass_transform

Estimator = TypeVar("Estimator")


@dataclass_transform(eq_default=False)
def parameters(positional: int = 0) -> Callable[[type[Estimator]], type[Estimator]]:
    """Write a class's `__init__` from its annotated attributes, after those of a decorated base class.

    All but the first `positional` are keyword-only. Fitted and private attributes are no parameters.
    The class does not become a dataclass, since Dask would then take differently fitted models for equal.
    """

    def decorate(cls: Any) -> Any:
        own = {name: kind for name, kind in get_annotations(cls).items() if name == name.strip("_")}
        cls._parameters = getattr(cls, "_parameters", {}) | own
        fields = [
            (name, kind, field(default=getattr(cls, name, MISSING), kw_only=place >= positional))
            for place, (name, kind) in enumerate(cls._parameters.items())
        ]
        cls.__init__ = vars(make_dataclass(cls.__name__, fields))["__init__"]
        return cls

    return decorate
