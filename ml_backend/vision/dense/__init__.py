"""The per-frame analysis that a press reads."""
