"""Readers: a file in, an `Annotation` out."""
