"""One pass over a video: detections, camera motion and appearance."""
