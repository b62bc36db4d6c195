"""Talking to Label Studio: its API, its tokens and its media."""
