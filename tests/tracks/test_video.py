import av
import numpy as np
import pytest

from tests.clips import numbered_clip, numbered_picture, read_number, write_video
from tracks.clock import Clock
from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.video import Video, probe


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.webm", "libvpx-vp9"), ("a.avi", "mpeg4"),
                        ("a.avi", "libx264"), ("a.mov", "libx265"), ("a.ts", "libx264"), ("a.mp4", "libsvtav1")]
)  # fmt: skip
@pytest.mark.parametrize("wanted", [None, [0, 1, 2, 7, 22, 23, 39], [5], list(range(32, 40))])
def test_decoded_frames_are_the_ones_asked_for(tmp_path, name, codec, wanted):
    path = numbered_clip(tmp_path / name, 40, fps=30000 / 1001, codec=codec)
    video = probe(path)
    assert (video.frame_count, video.size_wh, video.fps) == (40, (192, 96), pytest.approx(30000 / 1001))
    seen = [(frame.index, read_number(frame.picture(video.size_wh))) for frame in decode(path, video, wanted)]
    assert seen == [(index, index) for index in wanted or range(40)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_late_frames_are_found(tmp_path, name):
    path = numbered_clip(tmp_path / name, 200, options={"x264-params": "keyint=20:open-gop=1:scenecut=0"})
    video = probe(path)
    for first in (19, 20, 39, 155, 199):
        (frame,) = decode(path, video, [first])
        assert (frame.index, read_number(frame.picture(video.size_wh))) == (first, first)


def test_variable_rate_keeps_its_timestamps(tmp_path):
    video = probe(numbered_clip(tmp_path / "a.mp4", 5, times_ms=[0, 33, 67, 200, 233]))
    assert video.times == pytest.approx([0, 0.033, 0.067, 0.2, 0.233])


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_phone_video_is_turned_upright(tmp_path, degrees):
    stored = [np.rot90(numbered_picture(index), -degrees // 90) for index in range(4)]
    path = write_video(tmp_path / "a.mp4", stored, rotation=degrees)
    video = probe(path)
    picture = list(decode(path, video))[3].picture(video.size_wh)
    assert video.size_wh == (192, 96)
    assert read_number(picture) == 3
    assert picture[5, 5] == pytest.approx([255, 0, 0], abs=20)


def test_wide_pixels_stretch_the_displayed_picture(tmp_path):
    assert probe(numbered_clip(tmp_path / "a.mp4", 3, pixel_aspect=2)).size_wh == (384, 96)


@pytest.mark.parametrize("content", [b"", b"not a video at all" * 50])
def test_what_is_no_video_is_named(tmp_path, content):
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(PacerError, match=r"bad\.mp4 cannot be read"):
        probe(tmp_path / "bad.mp4")


def test_a_playlist_cannot_make_pacer_read_another_file(tmp_path):
    numbered_clip(tmp_path / "private.mp4", 3)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(PacerError):
        probe(tmp_path / "list.mp4")


@pytest.mark.parametrize(
    ("fps", "expected"), [(5, [0, 6, 12]), (10, [0, 3, 6, 9, 12]), (8, [0, 4, 7, 11]), (60, list(range(14)))]
)
def test_sampling(fps, expected):
    assert Video.steady((8, 8), 30, 14).sample(fps).tolist() == expected


def damaged(path, frames):
    """Of 60 frames at 30 a second, each a keyframe, with these overwritten."""
    numbered_clip(path, 60, options={"g": "1"})
    content = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        for index, packet in enumerate(container.demux(video=0)):
            if index in frames:
                content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("wanted", [None, [9], [8, 10, 30, 59]])
def test_a_damaged_frame_shows_the_picture_before_it(tmp_path, wanted):
    video = probe(path := damaged(tmp_path / "a.mp4", [9, 10, 59]))
    seen = [(frame.index, read_number(frame.picture(video.size_wh))) for frame in decode(path, video, wanted)]
    assert seen == [(index, {9: 8, 10: 8, 59: 58}.get(index, index)) for index in wanted or range(60)]


@pytest.mark.parametrize(("lost", "message"), [(range(10, 50), "11 to 50"), (range(20, 60), "21 to 60")])
def test_long_damage_is_named(tmp_path, lost, message):
    path = damaged(tmp_path / "a.mp4", lost)
    with pytest.raises(PacerError, match=f"a.mp4 is damaged: frames {message} "):
        list(decode(path, probe(path)))


def test_a_recording_starts_with_its_first_picture(tmp_path):
    video = probe(path := damaged(tmp_path / "a.mp4", range(40)))
    assert [read_number(frame.picture(video.size_wh)) for frame in decode(path, video)] == list(range(40, 60))


@pytest.mark.parametrize(("name", "start_ms"), [("a.ts", 1400), ("a.ts", 3_600_000), ("a.flv", 0), ("a.avi", None)])
def test_a_video_that_must_be_converted_has_the_clock_of_its_copy(tmp_path, name, start_ms):
    times_ms = None if start_ms is None else [start_ms + 40 * index for index in range(20)]
    video = probe(path := numbered_clip(tmp_path / name, 20, fps=25, times_ms=times_ms))
    assert Clock(video, 25).aligned
    assert [read_number(frame.picture(video.size_wh)) for frame in decode(path, video, [3, 19])] == [3, 19]


def test_tags_need_not_be_utf_8(tmp_path):
    path = numbered_clip(tmp_path / "a.mp4", 3)
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert probe(path).frame_count == 3
