"""A whole method that the user names as `file.py:function`: the function returns an unfitted estimator."""

from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

from wgi.core.errors import InputError
from wgi.solvers.user_code import UserCode, calling_user

# The commands offer these to every method, so a function gets them only if it names them.
_OFFERED = ("ordered", "random_state", "task")
_ESTIMATOR_METHODS = ("fit", "predict", "get_params")


def user_method(code: UserCode, options: Mapping[str, Any]) -> Any:
    """What the function returns, with the `options` as its keywords."""
    function = calling_user(str(code), code.load)
    named = user_parameters(code)
    keywords = {key: value for key, value in options.items() if key in named or key not in _OFFERED}
    try:
        signature(function).bind(**keywords)
    except TypeError as error:
        raise InputError(f"{code} takes {', '.join(named) or 'no options'}: {error}") from None
    model = calling_user(str(code), lambda: function(**keywords))
    if isinstance(model, type) or not all(hasattr(model, name) for name in _ESTIMATOR_METHODS):
        raise InputError(
            f"{code} must return a scikit-learn estimator of bags, with {', '.join(_ESTIMATOR_METHODS)}, "
            f"not a {type(model).__name__}"
        )
    return model


def user_parameters(code: UserCode) -> list[str]:
    """The keywords that the function names."""
    parameters = signature(calling_user(str(code), code.load)).parameters.values()
    kinds = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return [parameter.name for parameter in parameters if parameter.kind in kinds]
