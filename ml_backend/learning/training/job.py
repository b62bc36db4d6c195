"""Training a project's detector on its submitted work, from reading that to going live."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from label_configs.classes import classes_to_train, match_classes
from ml_backend.learning.project import LearningProject
from ml_backend.learning.training import validation
from ml_backend.learning.training.dataset import TrainingSet
from ml_backend.learning.training.status import Outcome, Status, training_folder, write_status
from ml_backend.learning.training.validation import PARAMS, Frames, Split
from ml_backend.learning.versions import verdict
from ml_backend.models.detections import Detector
from ml_backend.models.registry import ModelRegistry, load_detector
from ml_backend.models.store import UNSUITED, Kind, ModelStore, ProjectKey, Scope, Trial
from ml_backend.models.training.tiles import Example, Tiler
from ml_backend.models.weights import Weights
from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Studio
from ml_backend.studio.session import StudioError
from ml_backend.vision.views import pack_views
from tracks.arrays import Floats
from tracks.errors import PacerError, explain, writing_to

_NICENESS = 10
_CONFIDENCE = 0.45
"""The score from which a box counts in the test: about what the tracker asks of a track."""
_ENOUGH = "a label needs boxes on 45 frames of a video (at up to 30 a second), or on 20 images"

Report = Callable[[str, float], None]
"""Takes a stage and the share of it that is done."""


def train_project(settings: Settings, project: int, show: Report, again: bool = False) -> Status:
    """Lowers this process's priority for good. Unless asked `again`, it does not learn the same work twice."""
    os.nice(_NICENESS)
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Or torch's threads spin while they wait for a busy core.
    studio = Studio(settings)
    key = ProjectKey.of(studio.project(project))
    last = None

    def report(stage: str, share: float) -> None:
        nonlocal last
        if last != (last := Status(key, Outcome.RUNNING, stage, round(share, 2))):
            write_status(settings, last)
            show(stage, share)

    with ExitStack() as stack:
        try:
            stack.enter_context(ModelStore(settings, key).learning(Kind.DETECTOR).acquire(timeout=2))
        except Timeout:
            raise PacerError(f"project {project} is being trained already; see `pacer doctor {project}`") from None
        try:
            with writing_to(settings.home), _scratch_folder(settings, report) as scratch:
                status = _Training(LearningProject.of(settings, project), scratch, report).run(again)
        except Exception as error:
            write_status(settings, Status(key, Outcome.FAILED, explain(error)))
            raise
        write_status(settings, status)
    with suppress(StudioError):
        studio.backends(project)  # Label Studio then asks the backend for its version, which makes that look again.
    return status


@contextmanager
def _scratch_folder(settings: Settings, report: Report) -> Iterator[Path]:
    """One training at a time, in one scratch folder: what a killed one left goes when the next starts."""
    report("Waiting for its turn", 0)
    scratch = training_folder(settings) / "scratch"
    with FileLock(scratch.with_suffix(".lock")):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


class _Training:
    def __init__(self, project: LearningProject, scratch: Path, report: Report) -> None:
        settings = project.settings
        self._settings, self._scratch, self._report = settings, scratch, report
        self._key, self._roles = project.key, project.roles
        self._store, self._models = project.store, ModelRegistry(settings)
        self._weights, self._converted = self._models.weights(self._roles), settings.converted_folder
        if self._weights.is_transformers:
            raise PacerError(
                f"training needs YOLO weights, and {self._weights.name} is a Hugging Face model;"
                " set PACER_DETECTOR to a YOLO .pt file"
            )
        report("Reading the work", 0)
        self._data = TrainingSet(project)
        self._base = self._models.detector(self._roles)
        query = self._models.query(self._roles)
        threshold = _CONFIDENCE if self._roles.model.score_threshold is None else self._roles.model.score_threshold
        self._query = replace(query, confidence=max(query.confidence, threshold))
        self._class_of = classes_to_train(self._roles.labels, self._base.names)
        self._names = list(dict.fromkeys(self._class_of.values()))
        if not (self._roles.box and self._names):
            raise PacerError("the label config has no labels for boxes, so there is nothing to train")

    def run(self, again: bool) -> Status:
        numbers = {label: self._names.index(name) for label, name in self._class_of.items()}
        videos, work = self._data.videos(numbers, partial(self._report, "Reading the work"))
        source = digest(work, self._weights.digest, self._class_of, self._query, self._settings.training_steps)
        earlier = [version for version in self._store.versions() if version.kind == Kind.DETECTOR]
        if earlier and earlier[-1].source == source and not again:
            last = earlier[-1]
            message = f"nothing to train: the work is unchanged since {last.name} ({last.state}): {verdict(last)}"
            return Status(self._key, Outcome.UNCHANGED, message, notes=tuple(self._data.notes))
        split, live = Split(videos, len(self._names)), self._models.detector(self._roles, self._store.live())
        self._check(split, live)
        train = self._examples(split, split.train, PARAMS.max_train, "Taking pictures to learn from")
        test = self._examples(split, split.test, PARAMS.max_test, "Taking pictures to test on")

        self._report("Learning", 0)
        from ml_backend.models.training.head import Head  # Refusals do without torch.

        head, tiler = Head(self._weights, self._names), Tiler(train, split.classes, self._query.size)
        head.fit(tiler, self._converted, self._settings.training_steps, partial(self._report, "Learning"))
        configured = self._scores(self._base, test, "Testing the configured detector")
        before = configured if live is self._base else self._scores(live, test, "Testing the live detector")
        # Classes without a clear gain are dropped, which changes NMS for the rest, so those are tested again.
        kept, chance = split.classes, validation.margins(test)
        while True:
            content = head.checkpoint(kept)
            after = self._scores(self._loaded(content), test, "Testing the new detector")
            gaining = [kind for kind in kept if after[kind] - configured[kind] > chance[kind]]
            if gaining in (kept, []):
                break
            kept = gaining

        better = bool(gaining) and validation.is_better(*(each[split.classes] for each in (before, after, chance)))
        old, new = (float(side[split.classes].mean()) for side in (before, after))
        trial = Trial(validation.MEASURE, f"{len(test)} pictures of {split.description}", old, new, better)
        notes = [
            f"{self._title(kind)}: {before[kind]:.2f} before, {after[kind]:.2f} after"
            + ("" if kind in gaining else "; no clear gain, so it is left to the configured detector")
            for kind in split.classes
        ]
        notes += [f"{self._shortage(split, kind)}, too few to train" for kind in split.scarce]
        if scope := self._scope(split, gaining) if better else None:
            names = ", ".join(self._base.names[index] for index in scope.classes)
            notes.append(f"in other views than the submitted ones, {names} is left to the configured detector")
        return self._offer(content, trial, source, scope, notes + self._data.notes)

    def _scope(self, split: Split, kinds: Sequence[int]) -> Scope | None:
        """A new class serves everywhere, as nothing else would find it. Images are tested on whole tasks."""
        known = [kind for kind in kinds if self._names[kind] in self._base.names]
        if not (known and self._roles.is_video):
            return None
        train, test = (self._data.views(split.showing(part, known)) for part in (split.train, split.test))
        views = validation.proved_views(train, test)
        classes = tuple(self._base.names.index(self._names[kind]) for kind in known)
        return None if views is None else Scope(classes, pack_views(views))

    def _check(self, split: Split, live: Detector) -> None:
        if not split.classes:
            commonest = sorted(split.scarce, key=lambda kind: -split.counts[kind])[:5]
            causes = [*(self._shortage(split, kind) for kind in commonest), *self._data.notes[:1], _ENOUGH]
            raise PacerError(f"too little work to train and test: {'; '.join(causes)}")
        for kind in split.scarce:
            if self._names[kind] in set(live.names) - set(self._base.names):
                raise PacerError(f"a new model would lose a trained label: {self._shortage(split, kind)}; {_ENOUGH}")

    def _shortage(self, split: Split, kind: int) -> str:
        return f"{self._title(kind)} is on {split.counts[kind]} of the submitted pictures"

    def _title(self, kind: int) -> str:
        return " / ".join(one.text for one in self._roles.labels if self._class_of.get(one.value) == self._names[kind])

    def _examples(self, split: Split, frames: Frames, most: int, stage: str) -> list[Example]:
        chosen, examples = list(split.sample(frames, most)), []
        for place, (video, wanted) in enumerate(chosen):
            self._report(stage, place / len(chosen))
            examples += self._data.examples(video, wanted, self._query.size)
        if not all(any(kind in example.marks.classes for example in examples) for kind in split.classes):
            raise PacerError(f"too few pictures can be read: {self._data.notes[-1]}")
        return examples

    def _loaded(self, content: bytes) -> Detector:
        """Converted as it will be for pre-labels, but in the scratch folder."""
        self._report("Converting the new detector", 0)
        shutil.rmtree(self._scratch / "models", ignore_errors=True)
        (path := self._scratch / "detector.pt").write_bytes(content)
        return load_detector(Weights(str(path), self._scratch), self._scratch / "models", self._settings.int8)

    def _scores(self, detector: Detector, examples: Sequence[Example], stage: str) -> Floats:
        labels = match_classes(self._roles.labels, detector.names).labels
        names = {index: self._class_of.get(label or "", detector.names[index]) for index, label in labels.items()}
        classes = {index: self._names.index(name) for index, name in names.items() if name in self._names}
        query = replace(self._query, classes=tuple(labels))
        return validation.f1_scores(detector, query, classes, examples, partial(self._report, stage))

    def _offer(self, content: bytes, trial: Trial, source: str, scope: Scope | None, notes: list[str]) -> Status:
        # With the conversion in place, the backend need not load torch.
        for folder in self._scratch.glob("models/*/") if trial.better else ():
            if not (self._converted / folder.name).exists():
                shutil.move(folder, self._converted)
        version = self._store.offer(Kind.DETECTOR, content, trial, source, scope)
        outcome, words = (Outcome.ADOPTED, "is live") if trial.better else (Outcome.REJECTED, "is not adopted")
        if trial.better and (scene := self._store.live().scene):
            notes = [*notes, f"{scene.name} {UNSUITED}"]
        return Status(self._key, outcome, f"{version.name} {words}: {verdict(version)}", notes=tuple(notes))
