"""Pacer, a Label Studio ML backend for video."""

import os

# NumPy reads this when first imported. Its threads gain nothing on Pacer's small matrices, and spin on the cores that
# the networks need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
