"""MOTChallenge files, and tables like them."""
