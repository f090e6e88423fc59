"""scikit-learn estimators on bags."""

from wgi.estimators.biased import BiasedClassifier
from wgi.estimators.integrator import GaussianIntegrator, LDAWeighting, LinearWeighting
from wgi.estimators.joint_svm import JointRegressor, JointSVM
from wgi.estimators.least_squares import LeastSquaresClassifier
from wgi.estimators.lifts import KernelLift, MixedLift
from wgi.estimators.linear import LinearClassifier
from wgi.estimators.pooling import PoolingClassifier
from wgi.estimators.preprocessing import AppendPosition, PerInstance, Standardize
from wgi.estimators.voting import InstanceVoting
from wgi.estimators.whitening import HalfWhiten, ShrinkLeading

__all__ = [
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
]
