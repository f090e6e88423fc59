"""Weighted Gaussian integration: classify bags of feature vectors, and learn which instances matter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wgi import migrations  # noqa: F401

if TYPE_CHECKING:
    from wgi import datasets as datasets
    from wgi.core.bags import Bags as Bags

__version__ = "0.1.0"

# Names load on first use, so that `import wgi` and `wgi --help` start at once.
_HOMES = {
    "core.bags": ["Bags"],
    "solvers.identities": ["verify"],
    "core.integration": ["integrate"],
    "core._engine.limits": ["TooLargeError"],
    "core.augmented_moments": ["augmented_moments"],
    "core.scatter": ["scatter_matrices"],
    "core.weights": ["linear_weights"],
    "datasets": ["Dataset"],
    "estimators": [
        "AppendPosition",
        "BiasedClassifier",
        "GaussianIntegrator",
        "HalfWhiten",
        "InstanceVoting",
        "JointRegressor",
        "JointSVM",
        "KernelLift",
        "LDAWeighting",
        "LeastSquaresClassifier",
        "LinearClassifier",
        "LinearWeighting",
        "MixedLift",
        "PerInstance",
        "PoolingClassifier",
        "ShrinkLeading",
        "Standardize",
    ],
    "experiments.bench.run": ["benchmark"],
    "experiments.cluster": ["distribute"],
    "experiments.evaluate.run": ["compare", "evaluate"],
    "experiments.evaluate.metrics": ["bias_sweep"],
    "experiments.report": ["report"],
    "experiments.tables": ["latex_table"],
    "methods.explanation": ["explain"],
    "methods.model_file": ["load", "save"],
    "methods.named": ["make_method"],
    "methods.torch_module": ["to_torch"],
    "io.reading": ["read"],
    "io.writing": ["convert", "write"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
_SUBPACKAGES = ["datasets", "estimators", "plots", "solvers"]

__all__ = sorted([*_HOME_OF, *_SUBPACKAGES])


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"wgi.{name}")
    if name in _HOME_OF:
        return getattr(import_module(f"wgi.{_HOME_OF[name]}"), name)
    raise AttributeError(f"module 'wgi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
