"""Measurements of speed, memory and accuracy, each run as `python -m benchmarks.NAME`."""
