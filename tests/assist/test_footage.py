import shutil

import numpy as np
import pytest

from ml_backend.vision.dense.footage import NotAnalysedError
from tests.assist.scenes import SPARSE_DETECTOR, analysed, film, opened, weaving
from tests.clips import numbered_clip, read_number
from tracks.errors import PacerError
from tracks.track import Span

pytestmark = pytest.mark.slow

ALL = Span(0, 99)


@pytest.fixture
def footage(tmp_path):
    return opened(numbered_clip(tmp_path / "clip.mp4", 100))


def files(footage):
    return sorted(footage.path.parent.glob("home/cache/*/*.npy"))


def test_only_the_frames_asked_for_are_analysed(footage):
    assert list(footage.analyse(Span(65, 200), SPARSE_DETECTOR)) == [Span(60, 89), Span(90, 99)]
    clip = footage.clip(Span(70, 80), ALL)
    assert clip.span == Span(60, 99)
    assert [read_number(clip.overview(frame)) for frame in range(60, 100)] == list(range(60, 100))
    with pytest.raises(NotAnalysedError) as refusal:
        footage.clip(ALL)
    assert (refusal.value.span, refusal.value.share) == (ALL, 0.5)


def test_interrupted_analysis_goes_on_where_it_stopped(footage):
    work = footage.analyse(ALL, SPARSE_DETECTOR)
    next(work)
    work.close()
    assert footage.share(ALL) == 0.25
    assert [span.first for span in footage.analyse(ALL, SPARSE_DETECTOR)] == [30, 60, 90]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: data[:1000] + b"\xff" * (len(data) - 1000),
    ],
)
def test_a_damaged_file_is_made_again(footage, damage):
    file = files(analysed(footage))[1]
    file.write_bytes(damage(file.read_bytes()))
    assert list(footage.analyse(ALL, SPARSE_DETECTOR)) == [Span(30, 59)]
    assert read_number(footage.clip(ALL).overview(45)) == 45


def test_the_cache_can_be_deleted(footage):
    analysed(footage).clip(ALL)
    shutil.rmtree(footage.path.parent / "home")
    assert footage.share(ALL) == 0
    assert analysed(footage).share(ALL) == 1


def test_analysis_follows_the_content_and_the_detector(footage):
    copy = shutil.copy(analysed(footage).path, footage.path.with_name("copy.mp4"))
    assert opened(copy).share(ALL) == 1
    assert opened(copy, detector="facebook/detr-resnet-50").share(ALL) == 0
    assert opened(film(copy, weaving(100))).share(ALL) == 0


def test_a_track_that_the_cache_cannot_hold_is_refused(footage):
    cap = sum(file.stat().st_size for file in files(analysed(footage))) * 3 // 4
    shutil.rmtree(footage.path.parent / "home")
    small = analysed(opened(footage.path, cache_bytes=cap))
    assert 0 < sum(file.stat().st_size for file in files(small)) <= cap
    with pytest.raises(PacerError, match="PACER_CACHE_GB"):
        small.clip(ALL)


def test_flow_carries_a_box_both_ways_across_chunks(tmp_path):
    truth = weaving(40)
    clip = analysed(opened(film(tmp_path / "clip.mp4", truth))).clip(Span(0, 39))
    for start, stop in ((28, 32), (32, 28)):
        assert clip.flow(start, stop, truth[start]) == pytest.approx(truth[stop] - truth[start], abs=2)
    assert np.abs(clip.drift(0, truth[:, :2])).max() < 2
