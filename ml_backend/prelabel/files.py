"""Pre-labelling video files into a tasks file, without Label Studio."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from exporters.label_studio.results import media_address, task, write_tasks
from exporters.receipts import check_tasks_file
from exporters.signatures import Output
from label_configs.classes import is_person
from label_configs.roles import Roles, read_roles
from ml_backend.learning.versions import UNSUITED, Owner
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.store import NOTHING_LEARNT
from ml_backend.prelabel.prelabeller import sparse_tolerance
from ml_backend.runtime.settings import Settings
from ml_backend.setup.projects import choose_config
from ml_backend.studio.local_files import obstacle
from ml_backend.studio.media import local_name
from ml_backend.vision.scan import Progress
from ml_backend.wiring import make_prelabeller
from tracks.errors import PacerError
from tracks.transcode import conversion_notes
from tracks.video import probe

log = logging.getLogger(__name__)


@dataclass
class Tracked:
    videos: int = 0
    tracks: int = 0
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def track_files(
    settings: Settings,
    videos: Sequence[Path],
    output: Path,
    config: str | None,
    labels: Sequence[str],
    watch: Callable[[str], Progress],
    owner: Owner | None = None,
) -> Tracked:
    """A video that cannot be read fails alone. `watch` is told each video's name as it starts."""
    learnt = owner.learnt() if owner else NOTHING_LEARNT
    check_tasks_file(output, videos, Output.PRELABELS)
    outcome, addresses = Tracked(), []
    for path in videos:
        try:
            probe(path)
            addresses.append((path, media_address(path, settings.local_files_root)))
        except PacerError as error:
            if not path.exists():  # A slip of typing is best mended before the long work.
                raise
            outcome.failures.append(str(error))
    if not addresses:
        raise PacerError("; ".join(dict.fromkeys(outcome.failures)))
    prelabeller = make_prelabeller(settings)
    own = owner.roles if owner and not (config or labels) else None
    if own and own.is_video and own.box:
        roles = own
    else:
        roles = roles_for_files(prelabeller.models, config, [one.value for one in own.labels] if own else labels)
    version = prelabeller.version(roles, learnt)
    if learnt.scene and not prelabeller.pipeline.scene(roles, learnt):
        outcome.notes.append(f"{learnt.scene.name} {UNSUITED}")
    if unmatched := prelabeller.models.match(roles, learnt).unmatched:
        outcome.notes.append(f"the detector has no class for {', '.join(unmatched)}")
    prelabeller.models.embedder()

    def tasks() -> Iterator[dict[str, Any]]:
        for path, address in addresses:
            try:
                annotation, held = prelabeller.sift(path, roles, watch(path.name), learnt)
            except PacerError as error:
                log.warning("%s failed: %s", path.name, error)
                outcome.failures.append(str(error))
                continue
            made = task(annotation, address, roles, sparse_tolerance(annotation), version)
            log.info("%s is pre-labelled", path.name)
            outcome.videos += 1
            outcome.tracks += len(annotation.tracks)
            outcome.notes.extend([*(f"{path.name}: {note}" for note in made.notes), *conversion_notes(path)])
            if (file := local_name(address)) and (cause := obstacle(settings.local_files_root, file)):
                outcome.notes.append(f"{path.name} will not play: {cause}")
            if held:
                outcome.notes.append(f"{path.name}: the filter held back {len(held)} of its tracks")
            yield made.task
        if not outcome.videos:
            raise PacerError("; ".join(dict.fromkeys(outcome.failures)))

    write_tasks(output, tasks())
    return outcome


def roles_for_files(models: ModelRegistry, config: str | None, labels: Sequence[str]) -> Roles:
    """Unless told otherwise, people; or all classes of a detector that knows no people."""
    if not config and not labels and not any(map(is_person, models.detector().names)):
        labels = models.detector().names
    roles = read_roles(choose_config(config or "video", labels, ()))
    if not roles.is_video or not roles.box:
        raise PacerError(f"{config} has no Video tag with a VideoRectangle")
    return roles
