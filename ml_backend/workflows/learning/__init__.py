"""Improving a project's models from its footage and its people's work."""
