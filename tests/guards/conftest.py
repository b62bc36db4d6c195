from tests.formats.conftest import pacer
from tests.server.conftest import alone, clip, start
from tests.studio_client.conftest import mock_server
from tests.studio_client.test_media import media

__all__ = ["alone", "clip", "media", "mock_server", "pacer", "start"]
