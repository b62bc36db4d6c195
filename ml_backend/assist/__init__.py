"""A press or a command in, an answer for the editor out."""
