"""Bags and the mathematics on them, in NumPy and SciPy alone."""
