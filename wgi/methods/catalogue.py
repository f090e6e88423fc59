"""What each named method is. It is plain data, so that `wgi --help` can read it without scikit-learn."""

from collections.abc import Mapping
from typing import Any, NamedTuple

LOG_COV_FEATURES = 24
# How many features `lifted` takes the moments of, beside the constant. Of any others it takes the mean.
LIFTED_FEATURES = 128
# As a step's kind: the user's `classifier`, which by default is linear.
CHOSEN = "classifier"
# As a control: the method that pools the same statistic with no weights.
UNWEIGHTED = "unweighted"


class Step:
    """An estimator to build: its class, as model files name it, and its `params`, which may be steps."""

    def __init__(self, kind: str, /, **params: Any) -> None:
        self.kind = kind
        self.params = params


class Method(NamedTuple):
    """A named method.

    Attributes
    ----------
    steps
        By name, those between the scaling and the last. None where the last step is the whole model.
    classifier, regressor
        The last step for classes or several labels, and for numbers. None refuses those tasks.
    control
        What `--baseline controls` pairs it with: `UNWEIGHTED`, or a name with any options in brackets.
    is_default
        Whether it is compared when no method is named.
    whitening
        The steps that `whiten=False` leaves out. Without any, the method has no such option.
    """

    steps: Mapping[str, Step] | None = {}
    classifier: Step | None = Step(CHOSEN)
    regressor: Step | None = Step(CHOSEN)
    control: str | None = None
    is_default: bool = False
    whitening: tuple[str, ...] = ()

    def last_step(self, task: str | None) -> Step | None:
        return self.regressor if task == "regression" else self.classifier


def _pooled(statistic: str, **params: Any) -> dict[str, Step]:
    return {"pool": Step("GaussianIntegrator", statistic=statistic, **params)}


METHODS = {
    "vote": Method(
        classifier=Step("InstanceVoting", classifier=Step(CHOSEN)),
        regressor=Step("InstanceAveraging", classifier=Step(CHOSEN)),
        is_default=True,
    ),
    "mean": Method(_pooled("mean"), is_default=True),
    "mean-var": Method(_pooled("mean_var"), is_default=True),
    "mean-cov": Method(_pooled("mean_cov"), is_default=True),
    "lda": Method(
        _pooled("mean_var", weighting=Step("LDAWeighting")),
        regressor=None,
        control=UNWEIGHTED,
        is_default=True,
    ),
    # The tolerance skips the long tail of rounds that gain almost nothing.
    "joint": Method(
        classifier=Step("JointSVM", tol=3e-4, init="validated"),
        regressor=Step("JointRegressor", tol=3e-4, standardize_targets=True),
        control="mean",
        is_default=True,
    ),
    "weighted": Method(
        {"shrink": Step("ShrinkLeading"), "whiten": Step("HalfWhiten", standardize=True)},
        Step("WeightedClassifier"),
        Step("WeightedRegressor"),
        "weighted[max_strength=1]",
        is_default=True,
        whitening=("shrink", "whiten"),
    ),
    "convex": Method(
        classifier=Step("JointSVM", n_heads=None),
        regressor=Step("JointRegressor", n_heads=None, standardize_targets=True),
        control="mean-cov",
    ),
    "softmax": Method(
        {},
        Step("PoolingClassifier", init="spectral", tol=None),
        Step("PoolingRegressor", init="spectral", tol=None),
        UNWEIGHTED,
    ),
    # The entries of a matrix logarithm are already in like units.
    "log-cov": Method(
        {"scale": Step("Standardize", max_features=LOG_COV_FEATURES)} | _pooled("log_cov"),
        classifier=Step(CHOSEN, standardize=False),
        regressor=Step(CHOSEN, standardize=False),
    ),
    "lifted": Method(
        {
            "lift": Step("MixedLift", n_leading=LIFTED_FEATURES),
            "whiten": Step("HalfWhiten", n_whitened=LIFTED_FEATURES),
        },
        Step("WeightedClassifier", ridge=1.0, n_moments=LIFTED_FEATURES + 1),
        Step("WeightedRegressor", ridge=1.0, n_moments=LIFTED_FEATURES + 1),
    ),
    "matrix": Method(
        {"scale": Step("StandardizeMatrices")},
        Step("MatrixClassifier"),
        Step("MatrixRegressor"),
        "matrix[norm=frobenius]",
    ),
    "auto": Method(None, Step("AutoClassifier"), Step("AutoRegressor")),
}
