"""The editor's whole state. A request holds one class of regions, and its draft may be five seconds old."""

import time
from contextlib import suppress

from importers.label_studio.press import Region, regions
from ml_backend.assist.press import Press
from ml_backend.studio.session import StudioError

_WAIT_SECONDS = 15.0
"""The editor saves a draft at most five seconds after a change. The rest is for a busy Label Studio."""
_POLL_SECONDS = 0.3


def next_draft(press: Press, region: Region) -> dict[str, Region] | None:
    """Wait for a draft that was saved after the request, which is one that has this region with its command.

    None without an API key, or if none comes.
    """
    delivery, deadline = press.library.delivery, time.monotonic() + _WAIT_SECONDS
    # The same command may have been typed before.
    older = {each.get("updated_at") for each in press.task.get("drafts") or () if region.commands}
    with suppress(StudioError):
        while delivery.has_api and time.monotonic() < deadline:
            for draft in delivery.studio.drafts(press.order.task):
                found = {} if draft["updated_at"] in older else regions(draft["result"], press.roles)
                if region.id in found and found[region.id].commands == region.commands:
                    return found
            time.sleep(_POLL_SECONDS)
    return None
