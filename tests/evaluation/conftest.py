from tests.formats.conftest import pacer

__all__ = ["pacer"]
