"""A task with two videos, in a real Label Studio: each video's work teaches only on its own pictures."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from label_configs.roles import read_roles
from ml_backend.identity.lookups import forgotten_regions
from ml_backend.learning.project import LearningProject
from ml_backend.learning.scene import footage
from ml_backend.learning.training.dataset import TrainingSet
from ml_backend.learning.training.job import _Training
from ml_backend.learning.training.validation import Split
from ml_backend.learning.unwanted.filtering import filter_project
from ml_backend.runtime.settings import Settings
from ml_backend.vision.views import same_view, unpack_views, view_of
from tests.assist.pressing import key
from tests.learning.cameras import camera
from tests.learning.test_filter_project import SPEEDS, Staged, StagedPipeline
from tracks.video import probe

NAMES = ("left", "right")
VIEW = """<Video name="{0}" value="${0}" frameRate="30"/><VideoRectangle name="{0}box" toName="{0}"/>
<Labels name="{0}labels" toName="{0}"><Label value="Person"/></Labels>"""
CONFIG = f"<View>{''.join(map(VIEW.format, NAMES))}</View>"


@pytest.fixture(scope="module")
def work(studio, tmp_path_factory):
    """Only the right video has a box."""
    folder = tmp_path_factory.mktemp("two")
    single = studio.new_project(f"<View>{VIEW.format('video')}</View>")
    videos = [camera(folder / f"{name}.mp4", seed, 60) for seed, name in enumerate(NAMES)]
    for video in videos:
        studio.upload(single, video)
    data = {name: next(iter(task["data"].values())) for name, task in zip(NAMES, studio.tasks(single), strict=True)}
    project = studio.new_project(CONFIG)
    value = {"labels": ["Person"], "sequence": [key(frame, (10, 10, 20, 50)) for frame in (1, 60)]}
    result = {"id": "a", "from_name": "rightbox", "to_name": "right", "type": "videorectangle", "value": value}
    task = studio.api("POST", "/api/tasks/", json={"project": project, "data": data})["id"]
    studio.api("POST", f"/api/tasks/{task}/annotations/", json={"result": [result]})
    return SimpleNamespace(project=project, videos=videos, settings=Settings(folder, studio.url, studio.token))


def test_training_is_proved_only_for_the_video_that_was_labelled(work):
    reader, roles = TrainingSet(LearningProject.of(work.settings, work.project)), read_roles(CONFIG)
    clips, _ = reader.videos({"Person": 0}, lambda share: None)
    assert [clip.complete.sum() for clip in clips] == [0, 60]

    def scope(name):
        base = SimpleNamespace(names=("car", "person"))
        return _Training._scope(SimpleNamespace(_names=[name], _base=base, _roles=roles, _data=reader), split, [0])

    split = Split(clips, 1)
    assert scope("toy") is None
    known = scope("person")
    assert known.classes == (1,)
    assert [same_view(unpack_views(known.views), view_of(path, probe(path))).any() for path in work.videos] == [0, 1]


def test_adapting_takes_each_video_with_its_own_boxes(work):
    with ExitStack() as stack:
        data = footage.of_project(work.settings, work.project, 8, stack)
    assert [len(clip.labelled.targets) for clip in data.targets] == [0, 1]


def test_the_filter_counts_deletions_only_in_the_video_that_was_worked_on(work, monkeypatch):
    analysed, analyse = [], StagedPipeline.analyse
    monkeypatch.setattr(
        StagedPipeline, "analyse", lambda *given, **more: analysed.append(given[2].media) or analyse(*given)
    )
    outcome = filter_project(Staged(work.settings).pipeline, work.project, forgotten_regions)
    assert not outcome.faults and set(analysed) == {"right"}
    assert f"Deleted: {len(SPEEDS)}." in " ".join(outcome.lines)
