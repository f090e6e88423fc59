"""One timed run, in a child process."""
