"""Cross-validation, solver benchmarks, their reports, and handing work to Dask."""
