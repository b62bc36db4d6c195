"""Detections in, whole-video tracks out."""
