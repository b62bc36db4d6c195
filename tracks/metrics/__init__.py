"""Scoring a result against the truth: `matching.compare` pairs their boxes, and the other modules count."""
