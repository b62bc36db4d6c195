"""A race's results tables, start lists and camera tables."""
