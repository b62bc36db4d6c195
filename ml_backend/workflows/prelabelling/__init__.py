"""Making predictions and getting each to its task."""
