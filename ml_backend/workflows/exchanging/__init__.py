"""Importing, exporting, scoring and showing annotations."""
