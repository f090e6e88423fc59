"""Pickles name the modules that their classes were released in. Those that have moved still import."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_PRODUCTS = ["wgi.core.augmented_moments", "wgi.solvers._products.stored", "wgi.solvers._products.instances"]
# Each released module, and where its contents are now.
_MOVED = {
    "wgi.core.identities": ["wgi.solvers.identities"],
    "wgi.core.lazy": ["wgi.core.bags", "wgi.core._engine.lazy"],
    "wgi.core.limits": ["wgi.core._engine.limits"],
    "wgi.core.moments": _PRODUCTS,
    "wgi.estimators.weightings": ["wgi.estimators.integrator"],
    "wgi.experiments.alignment": ["wgi.methods.alignment"],
    "wgi.experiments.comparison": ["wgi.experiments.evaluate.rows"],
    "wgi.experiments.folds": ["wgi.experiments.evaluate.folds"],
    "wgi.files": ["wgi.io.files"],
    "wgi.text": ["wgi.io.text"],
    "wgi.readers": ["wgi.io.reading"],
    "wgi.writers": ["wgi.io.writing"],
    "wgi.solvers._common.duality": ["wgi.solvers.duality"],
    "wgi.solvers.hinge_qp": ["wgi.solvers._qp.hinge_qp"],
    "wgi.solvers.products": _PRODUCTS,
}


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        for home in _MOVED[module.__name__]:
            vars(module).update({**vars(import_module(home)), **vars(module)})


sys.meta_path.append(_Importer())
