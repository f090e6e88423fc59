"""Racing solvers on the same problems."""
