"""HTTP routes, authentication and background workers."""
