"""An encoder's output in PyTorch's or safetensors' files: a padded batch in one file, or a bag a file."""

import pickle
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wgi.core.checks import as_array
from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.io.faults import decoding, flag, import_extra, listed
from wgi.io.formats.archive import FEATURE_KEYS, Archive
from wgi.io.options import Options
from wgi.io.rules.padding import MAY_MARK
from wgi.io.stream import require_room_for

TENSOR_SUFFIXES = (".pt", ".pth", ".safetensors")
# Before this version, `weights_only` does not stop a file from running code (CVE-2026-24747).
_SAFE_TORCH = (2, 10)


class Tensors(Archive):
    """A file's contents by name, as `outer/inner` in nested dicts. A tensor alone is called `X`."""

    def __init__(self, path: Path) -> None:
        require_room_for(path)
        load = _load_safetensors if path.suffix.lower() == ".safetensors" else _load_torch
        self._contents = load(path)
        super().__init__({key: partial(_as_array, key, item) for key, item in self._contents.items()}, path)

    def n_axes(self, key: str) -> int:
        """Without making a sparse tensor dense."""
        item = self._contents[key]
        return item.ndim if hasattr(item, "ndim") else self.peek(key).ndim

    def features_key(self, options: Options) -> str:
        """The one that `options` names, or that has a usual name. ESM has `representations/LAYER`."""
        matrices = [key for key in self.members if self.n_axes(key) > 1]
        if options.features_key is None:
            usual = [key for key in matrices if {*FEATURE_KEYS, "representations"} & {*key.split("/")}]
            found = usual or [key for key in matrices if not MAY_MARK.search(key)] or matrices
        else:
            found = [key for key in matrices if options.features_key in (key, *key.split("/"))]
        if len(found) != 1:
            among = listed(found or list(self.members))
            raise InputError(f"name the one bag or padded batch among {among} with {flag('features_key')}")
        return found[0]


def _load_safetensors(path: Path) -> dict[str, Any]:
    # Its NumPy interface refuses bfloat16, so take the bytes of each tensor.
    deserialize = import_extra("safetensors", "safetensors").deserialize
    with decoding("a safetensors file"):
        return {name: _from_bytes(name, **tensor) for name, tensor in sorted(deserialize(path.read_bytes()))}


def _from_bytes(name: str, dtype: str, shape: list[int], data: bytes) -> Array:
    if dtype == "BF16":
        # bfloat16 is the upper half of a float32.
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if dtype != "BOOL" and not dtype[1:].isdigit():
        raise InputError(f"its tensor {name!r} is {dtype}, which NumPy lacks: save it as float32")
    code = "?" if dtype == "BOOL" else f"<{dtype[0].lower()}{int(dtype[1:]) // 8}"
    return np.frombuffer(data, code).reshape(shape)


def _load_torch(path: Path) -> dict[str, Any]:
    torch = import_extra("torch", "torch")
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < _SAFE_TORCH:
        raise InputError(
            f"PyTorch {torch.__version__} can let a file run code when it is loaded (CVE-2026-24747): "
            "upgrade to 2.10 or later, or save the tensors as .safetensors or .npz"
        )
    with decoding("a PyTorch file"):
        try:
            return dict(_flattened(torch.load(path, map_location="cpu", weights_only=True)))
        except pickle.UnpicklingError:
            raise InputError(
                "it is damaged, or holds objects that could run code when loaded: save a dict of tensors"
            ) from None


def _flattened(content: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(content, list | tuple) and any(getattr(item, "ndim", 0) > 1 for item in content):
        content = dict(enumerate(content))
    if isinstance(content, dict):
        for key, item in content.items():
            yield from _flattened(item, f"{name}/{key}".removeprefix("/"))
    else:
        yield name or "X", content


def _as_array(key: str, content: Any) -> Array:
    values = list(map(as_array, content)) if isinstance(content, list | tuple) else as_array(content)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {key!r} differ in length") from None
