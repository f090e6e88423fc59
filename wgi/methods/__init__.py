"""Named methods, their explanations, and model files."""
