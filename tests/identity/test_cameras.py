from datetime import UTC, datetime

import av
import pytest

from importers.race.cameras import read_cameras, read_recording
from importers.race.times import moment
from tests.clips import numbered_clip
from tracks.errors import PacerError
from tracks.race import CameraRow, Recording, arrange
from tracks.transcode import playable
from tracks.video import probe

NOON = datetime(2019, 10, 13, 12, tzinfo=UTC).timestamp()
APPLE = {
    "com.apple.quicktime.creationdate": "2019-10-13T14:00:00+0200",
    "com.apple.quicktime.location.ISO6709": "+51.4839+005.4642+017.000/",
    "com.apple.quicktime.model": "Phone 8",
}


def filmed(folder, name, tags):
    """Four seconds."""
    flags = {"movflags": "use_metadata_tags"} if any("." in key for key in tags) else {}
    with (
        av.open(str(numbered_clip(folder / "bare.mp4", 8, fps=2))) as source,
        av.open(str(folder / name), "w", container_options=flags) as target,
    ):
        target.metadata.update(tags)
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            target.mux(packet)
    return folder / name


def recording(name, position=None, recorded=NOON):
    return Recording(name, 1, "MP4", 4, 30, (64, 48), recorded, position)


@pytest.mark.parametrize(
    ("name", "tags", "start"),
    [
        ("a.mp4", {}, None),
        ("a.mp4", {"creation_time": "2019-10-13T12:00:00Z"}, NOON),
        ("VID_20191013_140000.mp4", {"creation_time": "2019-10-13T12:00:00Z"}, NOON),
        ("VID_20191013_140000.mp4", {"creation_time": "2019-10-13T12:00:04Z"}, NOON),
        ("a.mp4", {"creation_time": "2019-10-13T12:00:04Z", "com.android.version": "9"}, NOON),
    ],
)
def test_the_start_is_found_whether_a_phone_stamps_the_start_or_the_end(tmp_path, name, tags, start):
    path = filmed(tmp_path, name, tags)
    assert read_recording(path, path.stem, probe(path)).recorded == start


@pytest.mark.parametrize(
    ("name", "tags"),
    [("a.mov", APPLE), ("a.mkv", {"creation_time": "2019-10-13T12:00:00Z", "location": "+51.4839+005.4642/"})],
)
def test_time_and_position_survive_conversion(tmp_path, name, tags):
    path = playable(filmed(tmp_path, name, tags), tmp_path / "converted")
    found = read_recording(path, "a", probe(path))
    assert (found.file_type, found.recorded, found.position, found.fps) == ("MP4", NOON, (51.4839, 5.4642), 2)


def test_videos_share_a_camera_by_name_or_by_spot():
    videos = [
        ("a_c3.mp4", None),
        ("b_cam03.mp4", None),
        ("c", (51, 5)),
        ("d", (51.0002, 5)),
        ("e", (51.01, 5)),
        ("f", None),
    ]
    setups = arrange({task: recording(*video) for task, video in enumerate(videos)}, [])
    assert [setup.number for setup in setups.values()] == [3, 3, 1, 1, 2, 4]


def test_a_table_gives_and_corrects_camera_kilometre_and_clock(tmp_path):
    text = (
        "Our cameras\nVideo;Camera;KM;Clock offset\nmy clip*.MOV;Point 27;;\n;point 27;27,5;-1:30\nother.mp4;;3 mi;12\n"
    )
    (tmp_path / "cameras.csv").write_text(text)
    table = read_cameras(tmp_path / "cameras.csv")
    setups = arrange({1: recording("my_clip_c2.mp4"), 2: recording("other.mp4", recorded=None)}, table)
    assert [(one.number, one.km, one.start) for one in setups.values()] == [(27, 27.5, NOON - 90), (1, 4.828032, None)]
    given = arrange({2: recording("other.mp4", recorded=None)}, [*table, CameraRow("other", recorded=NOON)])
    assert given[2].start == NOON + 12


def test_a_bad_cell_is_named(tmp_path):
    (tmp_path / "cameras.csv").write_text("camera,km\n1,far")
    with pytest.raises(PacerError, match="line 2, column 'km': 'far' is not a distance"):
        read_cameras(tmp_path / "cameras.csv")


@pytest.mark.parametrize(
    "text", ["2019:10:13 12:00:00Z", "13.10.2019 14:00+02:00", "10/13/2019 9:00-03:00", "13 Oct 2019, 12:00 UTC"]
)
def test_dates(text):
    assert moment(text) == NOON


@pytest.mark.parametrize(
    "text",
    [
        "10/13/2019 12:05:00 PM",
        "13.10.19 12:05",
        "13. 10. 2019 12:05",
        "13.10.2019 12.05.00",
        "10/13/19 12:05 p.m.",
        "13-10-2019 12:05",
        "13-Oct-19 12:05",
        "Sunday, October 13th, 2019 at 12:05\N{NARROW NO-BREAK SPACE}PM",
    ],
)
def test_dates_without_a_zone_are_local(text):
    assert moment(text) == datetime(2019, 10, 13, 12, 5).timestamp()


def test_twelve_hour_clocks_and_short_zones():
    assert moment("10/13/2019 12:00 AM UTC") == NOON - 12 * 3600
    assert moment("Sept. 13, 2019 12:00 UTC") == NOON - 30 * 86400
    assert moment("10/13/2019 2:00 PM GMT+2") == moment("2019-10-13 17:30:00 +0530") == NOON


@pytest.mark.parametrize("text", ["01/02/2019 12:00", "1/2/19 1:00 PM", "19-10-13 12:00"])
def test_a_date_that_reads_both_ways_is_refused(text):
    with pytest.raises(PacerError, match="the day or the month first"):
        moment(text)
