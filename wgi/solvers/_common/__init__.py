"""What the algorithms share: starts, changes of heads, the hard margin, and the judge of their answers."""
