"""Fitting a new head to a YOLO detector."""
