"""Training a project's detector on its submitted work."""
