"""Pacer, a Label Studio ML backend for video."""
