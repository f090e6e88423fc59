"""One file a format, which reads it, and writes it where wgi does."""
