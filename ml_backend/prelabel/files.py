"""Pre-labelling video files into a tasks file, without Label Studio."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from exporters.label_studio.results import media_address, task, write_tasks
from exporters.receipts import check_tasks_file
from exporters.staging import Output
from label_configs.roles import Roles
from ml_backend.models.registry import roles_for_files
from ml_backend.models.store import NOTHING_LEARNT, UNSUITED, LiveModels
from ml_backend.prelabel.prelabeller import Prelabeller, sparse_tolerance
from ml_backend.studio.local_files import obstacle
from ml_backend.studio.media import local_name
from ml_backend.vision.scan import Progress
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
    prelabeller: Prelabeller,
    videos: Sequence[Path],
    output: Path,
    config: str | None,
    labels: Sequence[str],
    watch: Callable[[str], Progress],
    project_roles: Roles | None = None,
    live: LiveModels = NOTHING_LEARNT,
) -> Tracked:
    """A video that cannot be read fails alone. `watch` is told each video's name as it starts.

    `project_roles` and `live` are those of a project whose models are to be used. `config` and `labels` overrule it.
    """
    models, root = prelabeller.models, prelabeller.models.settings.local_files_root
    check_tasks_file(output, videos, Output.PRELABELS)
    outcome, addresses = Tracked(), []
    for path in videos:
        try:
            probe(path)
            addresses.append((path, media_address(path, root)))
        except PacerError as error:
            if not path.exists():  # A slip of typing is best mended before the long work.
                raise
            outcome.failures.append(str(error))
    if not addresses:
        raise PacerError("; ".join(dict.fromkeys(outcome.failures)))
    own = None if config or labels else project_roles
    if own and own.is_video and own.box:
        roles = own
    else:
        roles = roles_for_files(models, config, [one.value for one in own.labels] if own else labels)
    version = prelabeller.version(roles, live)
    if live.scene and not prelabeller.pipeline.scene(roles, live):
        outcome.notes.append(f"{live.scene.name} {UNSUITED}")
    if unmatched := models.match(roles, live).unmatched:
        outcome.notes.append(f"the detector has no class for {', '.join(unmatched)}")
    models.embedder()

    def tasks() -> Iterator[dict[str, Any]]:
        for path, address in addresses:
            try:
                annotation, held = prelabeller.propose(path, roles, watch(path.name), live)
            except PacerError as error:
                log.warning("%s failed: %s", path.name, error)
                outcome.failures.append(str(error))
                continue
            made = task(annotation, address, roles, sparse_tolerance(annotation), version)
            log.info("%s is pre-labelled", path.name)
            outcome.videos += 1
            outcome.tracks += len(annotation.tracks)
            outcome.notes.extend([*(f"{path.name}: {note}" for note in made.notes), *conversion_notes(path)])
            if (file := local_name(address)) and (cause := obstacle(root, file)):
                outcome.notes.append(f"{path.name} will not play: {cause}")
            if held:
                outcome.notes.append(f"{path.name}: the filter held back {len(held)} of its tracks")
            yield made.task
        if not outcome.videos:
            raise PacerError("; ".join(dict.fromkeys(outcome.failures)))

    write_tasks(output, tasks())
    return outcome
