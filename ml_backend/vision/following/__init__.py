"""Single-object tracking, from a person's keyframes, clicks and paths."""
