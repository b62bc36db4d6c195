from tests.server.conftest import beside, clip, project, start  # noqa: F401
