"""label-studio-sdk on top of Pacer's session, so that tokens, retries and error messages stand once.

Importing it takes seconds and 100 MB, so only what makes or changes projects, backends, webhooks and storages does.
"""

import httpx
from label_studio_sdk import LabelStudio

from ml_backend.studio.session import Session


class _SessionTransport(httpx.BaseTransport):
    """Keeps a request's method, path and body. The session supplies the address and the token, and raises faults."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        path, headers = request.url.raw_path.decode(), {"Content-Type": "application/json"}
        return httpx.Response(
            200, json=self._session.json(request.method, path, content=request.read(), headers=headers)
        )


def sdk_client(session: Session) -> LabelStudio:
    client = httpx.Client(transport=_SessionTransport(session))
    return LabelStudio(base_url="http://label-studio.invalid", api_key="unused", httpx_client=client, max_retries=0)
