from tests.golden.conftest import media, new_desk, pacer, stand_ins  # noqa: F401
