"""Comparing methods on the same folds."""
