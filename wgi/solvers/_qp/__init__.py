"""The steps of the alternation as quadratic programs, and the methods that solve them."""
