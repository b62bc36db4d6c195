"""Training a project's detector on its people's work."""
