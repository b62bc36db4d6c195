from ml_backend.models.network import Embedder

__all__ = ["Embedder"]
