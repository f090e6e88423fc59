"""Options written after a name, as in `joint[C=0.1,n_heads=[1,2]]`. A list gives a variant for each value."""

import json
import re
from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

from wgi.core.errors import InputError

_MOST_VARIANTS = 10_000
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "null": None, "free": None}
_CLOSING = {"[": "]", "(": ")", "{": "}"}


class Variant(NamedTuple):
    """A name with one value for each option, and each value as it was `written`."""

    name: str
    options: dict[str, Any]
    written: dict[str, str]

    @property
    def title(self) -> str:
        return titled(self.name, self.written)


def titled(name: str, options: Mapping[str, Any]) -> str:
    return f"{name}[{spelled(options)}]" if options else name


def spelled(options: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in options.items())


def variants(text: str) -> list[Variant]:
    # The folders of a file's path may have brackets of their own.
    if found := re.fullmatch(r"(.+?)\s*\[\s*(\w+\s*=.*|)\]", text.strip(), re.DOTALL):
        return sweep(found[2], found[1])
    if re.search(r"[\[\]][^/\\:]*$|\[\s*\w+\s*=", text):
        raise InputError(f"options are written name[key=value,key=[value,value]], not {text!r}")
    return [Variant(text, {}, {})]


def sweep(options: str, name: str = "") -> list[Variant]:
    """Every combination of the values in `key=value,key=[value,value]`. The last key varies fastest."""
    choices: dict[str, list[str]] = {}
    for item in _items(options):
        key, _, text = (part.strip() for part in item.partition("="))
        if not (key.isidentifier() and text):
            raise InputError(
                f"{item!r} in {options!r} is not key=value. Several values are written key=[value,value]"
            )
        if key in choices:
            raise InputError(f"{key} is given twice in {options!r}")
        choices[key] = _choices(key, text) if text.startswith("[") else [text]
    return [
        Variant(name, {key: value_of(text) for key, text in written.items()}, written)
        for written in combinations(choices)
    ]


def combinations(choices: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    if (count := prod(map(len, choices.values()))) > _MOST_VARIANTS:
        raise InputError(f"the lists give {count:,} combinations, and the limit is {_MOST_VARIANTS:,}")
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def listed_values(key: str, text: str) -> list[Any]:
    """The values in `1,2` or `[1,2]`."""
    return [value_of(item) for item in _choices(key, text)]


def _choices(key: str, text: str) -> list[str]:
    items = _items(text[1:-1] if text.startswith("[") and text.endswith("]") else text)
    if not items or (text.startswith("[") and not text.endswith("]")):
        raise InputError(f"{key} needs a list of values, such as [1,2], not {text!r}")
    return list(dict.fromkeys(items))


def value_of(text: str) -> Any:
    """A word such as `true` or `free`, a number, a tuple in parentheses, JSON, or else the text itself."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text.startswith("(") and text.endswith(")"):
        return tuple(map(value_of, _items(text[1:-1])))
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1]
    for parse in (int, float, json.loads):
        try:
            return parse(text)
        except ValueError:
            continue
    return text


def _items(text: str) -> list[str]:
    """What lies between the commas that are outside all brackets and quotes."""
    items = [""]
    awaited = []
    for token in re.findall(r"\"[^\"]*\"|'[^']*'|.", text, re.DOTALL):
        if token in _CLOSING:
            awaited.append(_CLOSING[token])
        elif token in _CLOSING.values() and (not awaited or awaited.pop() != token):
            raise InputError(f"{text!r} has a {token} too many")
        if token == "," and not awaited:
            items.append("")
        else:
            items[-1] += token
    if awaited:
        raise InputError(f"{text!r} lacks a {awaited[-1]}")
    return [item.strip() for item in items if item.strip()]
