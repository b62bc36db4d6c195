"""Names of sequences: from a video's address in a task, and as folders of an export."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

_UPLOAD = re.compile(r"(?:^|/)upload/\d+/[0-9a-f]{8}-([^/]+)$")
"""Label Studio puts eight random digits before an upload's name."""
_IN_QUERY = re.compile(r"/(?:data/local-files|(storage-data/uploaded))/?\?")
"""Label Studio's routes that name the file in their query. They may stand under a sub-path."""
_MAX_NAME_BYTES = 150


def stored_path(address: str) -> str:
    """The path of the file that a task's address stands for, wherever it is kept."""
    if in_query := _IN_QUERY.search(address):
        return parse_qs(address[in_query.end() :]).get("filepath" if in_query[1] else "d", [""])[0]
    if re.match(r"(?i)https?://", address):
        return unquote(urlsplit(address).path)
    return unquote(address) if re.match(r"/data/|/.*/data/upload/", address) else address


def video_name(address: str) -> str:
    """The name that a video's file had, without its suffix, from its address in a task."""
    address = stored_path(address)
    if upload := _UPLOAD.search(address):
        address = upload[1]
    return PurePosixPath(address.replace("\\", "/")).stem


def upload_key(name: str) -> str:
    """Equal for a video's name and its upload's, in which Label Studio has `a_1` for `a (1)`."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFD", name).strip().replace(" ", "_")).casefold()


def may_be_upload_of(uploaded: str, name: str) -> bool:
    """Label Studio also cuts a long name short, and then ends it in seven random characters."""
    cut = re.fullmatch(r"(.{40,})_[a-zA-Z0-9]{7}", uploaded)
    return upload_key(name).startswith(upload_key(cut[1])) if cut else upload_key(name) == upload_key(uploaded)


def folder_names(names: Iterable[tuple[str, object]]) -> list[str]:
    """For (name, tag) pairs, names that are safe as one folder and as a row of a seqmap, and differ on any disk.

    The first of a name keeps it, and the others get their tag added.
    """
    pairs = [(_safe(name), tag) for name, tag in names]
    wanted, given, made = {name.casefold() for name, _ in pairs}, set(), []
    for name, tag in pairs:
        if name.casefold() in given:
            name = f"{name}-{_safe(str(tag))}"
            while name.casefold() in given or name.casefold() in wanted:
                name += "_"
        given.add(name.casefold())
        made.append(name)
    return made


def _safe(name: str) -> str:
    plain = re.sub(r'[\x00-\x1f\x7f-\x9f\u2028-\u202e/\\:*?"<>|,%]', "_", name).encode(errors="replace")[
        :_MAX_NAME_BYTES
    ]
    return plain.decode(errors="ignore").replace("?", "_").strip(". ") or "video"
