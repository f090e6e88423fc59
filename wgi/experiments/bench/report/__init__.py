"""The tables and figures of a race, from its stored rows alone."""
