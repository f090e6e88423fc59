"""The parts of the first-order solvers. `wgi.solvers` exports those that a caller can swap."""
