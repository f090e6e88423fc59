"""What is decided alike for every format: the fields of a bag, labels, groups, leaks, padding and encoder."""
