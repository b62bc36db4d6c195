from tests.identity.conftest import pacer, table

__all__ = ["pacer", "table"]
