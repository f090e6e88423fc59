"""Files to `Dataset` and back: `reading` and `writing` pick one of the `formats`."""
