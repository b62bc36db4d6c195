"""Offline multi-object tracking: detections in, whole-video tracks out."""
