import av
import numpy as np
import pytest

from tests.clips import numbered_clip, read_number
from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.transcode import playable
from tracks.video import probe


def pictures(path):
    video = probe(path)
    return np.array([decoded.picture(video.size_wh) for decoded in decode(path, video)])


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.MP4", "libx264"), ("a.webm", "libvpx")])
def test_a_playable_video_is_not_converted(tmp_path, name, codec):
    path = numbered_clip(tmp_path / name, 5, codec=codec)
    assert playable(path, tmp_path / "out") == path
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hevc.mp4", {"codec": "libx265"}),
        ("mpeg4.mp4", {"codec": "mpeg4"}),
        ("mpeg4.avi", {"codec": "mpeg4", "fps": 25}),
        ("reordered frames.avi", {}),
        ("ntsc.v2.mov", {"fps": 30000 / 1001}),
        ("ntsc.mkv", {"fps": 30000 / 1001}),
        ("broadcast.ts", {}),
        ("variable.mkv", {"times_ms": [0, 33, 67, 200, 233, *range(300, 1000, 20)]}),
        ("phone.mov", {"codec": "libx265", "rotation": 90}),
        ("phone.mov", {"rotation": -90}),
        ("wide pixels.mov", {"pixel_aspect": "4/3"}),
    ],
)
@pytest.mark.slow
def test_conversion_keeps_frames_times_and_display(tmp_path, name, options):
    path = numbered_clip(tmp_path / name, 40, **options)
    original = path.read_bytes()
    copy = playable(path, tmp_path / "out")

    assert list((tmp_path / "out").iterdir()) == [copy] == [tmp_path / "out" / f"{path.stem}.mp4"]
    assert path.read_bytes() == original
    assert playable(copy, tmp_path / "again") == copy
    before, after = probe(path), probe(copy)
    assert after.size_wh == before.size_wh
    assert after.times == pytest.approx(before.times - before.times[0], abs=1e-5)
    assert after.fps == pytest.approx(before.fps, rel=1e-3)
    assert after.duration == pytest.approx(after.times[-1] + 1 / after.fps, abs=0.01)
    assert np.abs(pictures(copy).astype(int) - pictures(path)).mean(axis=(1, 2, 3)).max() < 2
    turns = -options.get("rotation", 0) // 90
    assert [read_number(np.rot90(picture, turns)) for picture in pictures(copy)] == list(range(40))


@pytest.mark.parametrize(("size_wh", "error"), [((191, 96), 0), ((192, 95), 0), ((191, 95), 1)])
def test_odd_sides_keep_their_size(tmp_path, size_wh, error):
    path = numbered_clip(tmp_path / "odd.avi", 5, size_wh, codec="mpeg4")
    assert probe(playable(path, tmp_path)).size_wh == pytest.approx(size_wh, abs=error)


@pytest.mark.parametrize(("codec", "layout"), [("mjpeg", "yuvj422p"), ("png", "rgb24"), ("libx264", "yuv444p10le")])
def test_colours_survive_other_pixel_formats(tmp_path, codec, layout):
    colour = np.full((64, 64, 3), (230, 40, 20), dtype=np.uint8)
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream(codec, 25, width=64, height=64, pix_fmt=layout)
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(colour, format="rgb24")))
        container.mux(stream.encode())
    copy = playable(tmp_path / "a.mp4", tmp_path / "out")
    assert copy.parent.name == "out"
    assert np.abs(pictures(copy).astype(int) - colour).max() <= 5


def test_a_copy_replaces_nothing(tmp_path):
    path = numbered_clip(tmp_path / "a.mp4", 3, codec="mpeg4")
    original = path.read_bytes()
    with pytest.raises(PacerError, match="already exists"):
        playable(path, tmp_path)
    assert path.read_bytes() == original


def test_what_is_no_video_is_named(tmp_path):
    (tmp_path / "notes.avi").write_text("not a video")
    with pytest.raises(PacerError, match=r"notes\.avi"):
        playable(tmp_path / "notes.avi", tmp_path / "out")
