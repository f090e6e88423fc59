"""Each claim of the method, put to the test in a figure: `python -m paper_figures`.

A script `figNN_name.py` has a `CLAIM`, its `TEST`, and `compute(settings)`, which gives tables of numbers.
Three functions see nothing but those tables: `draw` shows the measurements, `finding` says in a few sentences
what came out, and `caption` says what the picture shows.
`DATA` is a `Takes`, or else the reason why the figure takes no data of the user's.
A script may have `lacks(settings)`, which gives the reason why it cannot be computed, if there is one.
A copy under a new name is found like the rest.
"""
