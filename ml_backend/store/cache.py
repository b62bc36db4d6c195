"""The cache, for the floors above. It is defined one floor down, because media download shares its size cap."""

from ml_backend.cache import Cache, digest, in_use

__all__ = ["Cache", "digest", "in_use"]
