"""Whole jobs, shared by the commands and the server."""
