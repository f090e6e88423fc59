"""Minimising over all the factors at once."""
