"""Answering the editor's presses and commands."""
