"""Pacer's account of a video against Chromium's, on a plain page that seeks and draws as the editor does."""

import base64

import av
import numpy as np
import pytest

from tests.clips import numbered_clip, read_number, remuxed
from tracks.clock import Clock, seek_times
from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.transcode import playable
from tracks.video import probe

COUNT = 24
SMALL_WH = (24, 12)
WATCH = """async ([content, steps, [width, height]]) => {
    const video = Object.assign(document.createElement('video'), {muted: true});
    const event = name => new Promise((done, fail) => {
        video.addEventListener(name, done, {once: true});
        video.onerror = () => fail(new Error(video.error.message));
    });
    const seek = second => { video.currentTime = second; return event('seeked'); };
    video.src = URL.createObjectURL(new Blob([Uint8Array.from(atob(content), each => each.charCodeAt(0))]));
    const stated = await event('loadedmetadata').then(() => video.duration);
    const canvas = new OffscreenCanvas(width, height).getContext('2d', {willReadFrequently: true});
    canvas.imageSmoothingEnabled = false;
    const read = () => btoa(String.fromCharCode(...canvas.getImageData(0, 0, width, height).data));
    // A picture may come some time after its event. Each is awaited, or all later ones would lag.
    const drawn = async isDue => {
        for (let tries = 0; ; tries++) {
            canvas.drawImage(video, 0, 0, width, height);
            if (isDue(read()) || tries === 2000) return read();
            await new Promise(done => setTimeout(done, 5));
        }
    };
    await seek(0);
    const blank = read(), first = await drawn(picture => picture !== blank);
    // The duration grows as pictures beyond it are read.
    for (let known = 0; known < video.duration; await seek(known = video.duration));
    await drawn(picture => picture !== first);
    await seek(0);
    let last = await drawn(picture => picture === first);
    const pictures = [];
    for (const [second, changes] of steps) {
        await seek(second);
        pictures.push(last = await drawn(picture => !changes || picture !== last));
    }
    return {stated, duration: video.duration, size: [video.videoWidth, video.videoHeight], pictures};
}"""
DEFAULT, COVER = av.stream.Disposition.default.value, av.stream.Disposition.attached_pic.value


def clip(name, count=COUNT, **options):
    return lambda folder: numbered_clip(folder / name, count, **options)


def copy(name, *sources, **options):
    return lambda folder: remuxed(folder / name, *(make(folder) for make in sources), **options)


def late(start_ms):
    return [start_ms + 40 * index for index in range(COUNT)]


def joined(name, first, second):
    def make(folder):
        (folder / name).write_bytes(first(folder).read_bytes() + second(folder).read_bytes())
        return folder / name

    return make


GROUPS = clip("groups.mp4", 36, options={"x264-params": "keyint=12:scenecut=0"})
JPEG = clip("cover.mov", 1, size_wh=(384, 192), codec="mjpeg", options={"strict": "unofficial"})
AS_THEY_ARE = {
    "h264": clip("a.mp4", fps=30000 / 1001),
    "vp8": clip("a.webm", codec="libvpx"),
    "vp9": clip("a.mp4", codec="libvpx-vp9"),
    "av1": clip("a.mp4", codec="libsvtav1"),
    "matroska": clip("a.mkv"),
    "240 a second": clip("a.mp4", fps=240),
    "1000 a second": clip("a.mp4", fps=1000),
    "variable rate": clip("a.mp4", times_ms=[0, 33, 67, 200, 233, *range(600, 980, 20)]),
    "cut before a keyframe": copy("a.mp4", GROUPS, since=0.39, shift=-0.1),
    "cut by an edit list": copy("a.mp4", GROUPS, shift=-0.2),
    "cut inside a group": copy("a.mp4", GROUPS, since=0.1),
    "fragments": clip("a.mp4", container_options={"movflags": "frag_keyframe+empty_moov"}),
    "no edit list": clip("a.mp4", container_options={"use_editlist": "0"}),
    "late webm": clip("a.webm", codec="libvpx", fps=25, times_ms=late(500)),
    "longer sound": clip("a.mp4", sound=(0, 1.3)),
    "earlier sound": clip("a.mp4", fps=25, times_ms=late(300), sound=(0, 1)),
    "later sound": clip("a.mp4", sound=(0.3, 0.6)),
    "late picture and sound": clip("a.mp4", fps=25, times_ms=late(500), sound=(0.3, 1)),
    "opus": clip("a.webm", codec="libvpx", sound=(0, 1)),
    "wide pixels": clip("a.mp4", 3, pixel_aspect="4/3"),
    "tall pixels, turned": clip("a.mp4", 3, pixel_aspect="3/4", rotation=90),
    "cover art": copy("a.mp4", JPEG, clip("two.mp4"), dispositions=[COVER, DEFAULT]),
    "two films": copy("a.mp4", clip("one.mp4", size_wh=(96, 48)), clip("two.mp4")),
    "first film disabled": copy("a.mp4", clip("one.mp4", size_wh=(96, 48)), clip("two.mp4"), dispositions=[0, DEFAULT]),
    **{
        f"turned by {degrees}{', mirrored' * mirrored}": clip("a.mp4", 2, rotation=degrees, mirrored=mirrored)
        for degrees in (0, 90, 180, 270)
        for mirrored in (False, True)
    },
}
TO_CONVERT = {
    "late start": clip("a.mp4", fps=25, times_ms=late(800)),
    "no duration": clip("a.webm", codec="libvpx", container_options={"live": "1"}),
    "joined": joined("a.ts", clip("one.ts", 12), clip("two.ts", 12)),
    "joined, hours apart": joined("a.ts", clip("one.ts", 12), copy("two.ts", clip("two.mp4", 12), shift=7200)),
    "joined webm": joined("a.webm", *(clip(name, 12, codec="libvpx") for name in ("one.webm", "two.webm"))),
    "preview before the film": copy("a.mkv", clip("one.mp4", 3), clip("two.mp4")),
    "preview before the film, broadcast": copy("a.ts", clip("one.mp4", 3), clip("two.mp4")),
    "still before the film": copy("a.mp4", clip("one.mp4", 1, codec="mpeg4"), clip("two.mp4", size_wh=(96, 48))),
    "mirrored": clip("a.mov", rotation=90, mirrored=True),
}


@pytest.fixture(scope="module")
def page(browser):
    with browser.new_page() as page:
        yield page


def watched(page, path, video):
    """What Chromium reports, and the pictures that it draws on the editor's frames."""
    shown = Clock(video, video.fps).shown
    times, changes = seek_times(np.arange(len(shown)), video.fps), np.diff(shown, prepend=0) > 0
    steps = list(zip(times.tolist(), changes.tolist(), strict=True))
    seen = page.evaluate(WATCH, [base64.b64encode(path.read_bytes()).decode(), steps, SMALL_WH])
    pictures = np.array([np.frombuffer(base64.b64decode(each), np.uint8) for each in seen["pictures"]])
    return seen, pictures.reshape(-1, *SMALL_WH[::-1], 4)[..., :3]


def assert_same(drawn, path, video, frames):
    """Compared at points that lie on no edge, where scalers differ."""
    ours = np.array([frame.picture((192, 96))[4::8, 4::8] for frame in decode(path, video)], dtype=int)
    unlike = np.abs(drawn - ours[frames]).max(axis=(1, 2, 3)) > 64
    assert np.flatnonzero(unlike).tolist() == []


@pytest.mark.parametrize("make", AS_THEY_ARE.values(), ids=AS_THEY_ARE)
def test_each_editor_frame_shows_the_picture_that_the_clock_names(page, tmp_path, make):
    video = probe(path := make(tmp_path))
    seen, drawn = watched(page, path, video)
    assert (video.duration, list(video.size_wh)) == (pytest.approx(seen["duration"], abs=0.002), seen["size"])
    shown = Clock(video, video.fps).shown
    # Before the first picture of such a cut lie packets that cannot be decoded, and Chromium draws there by chance.
    first = (shown == 0).sum() - 1 if make is AS_THEY_ARE["cut inside a group"] else 0
    assert_same(drawn[first:], path, video, shown[first:])


@pytest.mark.parametrize("make", TO_CONVERT.values(), ids=TO_CONVERT)
def test_a_copy_lets_the_editor_reach_every_picture(page, tmp_path, make):
    video = probe(path := make(tmp_path))
    shown = playable(path, tmp_path / "out")
    seen, drawn = watched(page, shown, probe(shown))
    assert video.frame_count == len(drawn) == round(seen["stated"] * video.fps) == COUNT
    assert list(video.size_wh) == seen["size"]
    assert_same(drawn, path, video, np.arange(COUNT))


@pytest.mark.parametrize("name", [name for name in TO_CONVERT if name.startswith("joined")])
def test_joined_recordings_follow_each_other(tmp_path, name):
    video = probe(path := TO_CONVERT[name](tmp_path))
    assert video.times == pytest.approx(np.arange(COUNT) / 30, abs=0.002)
    for wanted in (range(COUNT), [15, 22]):
        numbers = [read_number(frame.picture(video.size_wh)) for frame in decode(path, video, list(wanted))]
        assert numbers == [index % 12 for index in wanted]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (copy("a.mp4", clip("one.mp4", 3), clip("two.mp4"), dispositions=[DEFAULT] * 2), "-map 0:1"),
        (joined("a.ts", clip("one.ts"), clip("two.ts", container_options={"mpegts_start_pid": "300"})), "joined from"),
        (clip("a.h264"), "raw stream"),
        (clip("a.hevc", 3, codec="libx265"), "raw stream"),
        (clip("a.ivf", codec="libvpx"), "Convert it to MP4"),
    ],
)
def test_a_video_that_would_lose_pictures_is_refused_with_the_cause(tmp_path, make, cause):
    with pytest.raises(PacerError, match=cause):
        probe(make(tmp_path))
