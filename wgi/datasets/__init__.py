"""The `Dataset` type, and data that needs no download."""

from wgi.datasets.builtin import load_digits, make_bags
from wgi.datasets.dataset import Dataset

__all__ = ["Dataset", "load_digits", "make_bags"]
