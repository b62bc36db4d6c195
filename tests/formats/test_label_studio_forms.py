"""Every form in which Label Studio exports says the same, and each region belongs to the tag that it names."""

import json
import math
import random
from pathlib import Path

import pytest

from importers.label_studio import tasks as label_studio_tasks
from importers.label_studio.choice import submitted_work
from importers.label_studio.results import saved_annotation, timing
from importers.sources import Hints
from label_configs.roles import read_roles, shipped_config
from tests.clips import numbered_clip
from tests.formats.samples import key, region, rows, save, span, still, task, work
from tracks.errors import PacerError
from tracks.video import Video

NTSC = 30000 / 1001
SIDES = ("left", "right")
PAIR = "<View>{}</View>".format(
    "".join(
        f"""<Video name="{side}" value="$url_{side}" frameRate="$rate"/>
        <VideoRectangle name="box_{side}" toName="{side}"/><Number name="size_{side}" toName="{side}" perRegion="true"/>
        <Labels name="people_{side}" toName="{side}"><Label value="Person"/></Labels>
        <Labels name="things_{side}" toName="{side}"><Label value="Car"/></Labels>
        <TextArea name="who_{side}" toName="{side}" perRegion="true"/>"""
        for side in SIDES
    )
)


def on(tag, results):
    return [result | {"to_name": tag, "from_name": f"{result['from_name']}_{tag}"} for result in results]


def sequences(*tasks, **hints):
    save(*tasks)
    read = label_studio_tasks.read(Path("tasks.json"), Hints(**{"size_wh": (200, 100)} | hints))
    return {source.annotation.name: source.annotation for source in read.sources}, " ".join(read.notes)


def drawn(chance, side, rate, duration, rounding):
    """A few tracks with gaps, turns and open ends, as an editor that counts frames by `rounding` saves them."""
    results, count = [], rounding(duration * rate)
    for number in range(1, chance.randint(2, 4)):
        frames = sorted(chance.sample(range(1, count + 1), chance.randint(1, 5)))
        turns = [chance.choice([0, 0, 10, 350]) for _ in frames]
        keys = [
            key(frame, chance.uniform(0, 80), chance.random() < 0.7, rotation=turn)
            for frame, turn in zip(frames, turns, strict=True)
        ]
        label, who = chance.choice(["Person", "Car"]), f"P{7 * number}"
        track = region(f"{side}{number}", *keys, label=label, who=who, rate=rate, frames=count)
        for result in track:
            result["value"]["duration"] = duration
        sized = {name: each for name, each in track[1]["value"].items() if name != "text"} | {"number": number}
        results += on(side, [*track, track[1] | {"from_name": "size", "type": "number", "value": sized}])
    return results


def test_every_form_of_export_gives_the_rows_of_the_project(pacer, studio, monkeypatch, tmp_path):
    for name, value in (studio.environment | {"LOCAL_FILES_DOCUMENT_ROOT": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    chance, tasks = random.Random(0), []
    for number, rate in enumerate([25, 24, NTSC, 29.97, 12.5, 60, 25, 7, 24, 30]):
        data, results = {"rate": rate}, []
        for side, size_wh in zip(SIDES, [(192, 96), (96, 64)], strict=True):
            fps, count = chance.choice([25, 30, NTSC]), chance.randint(31, 70)
            numbered_clip(f"{side}{number}.mp4", count, size_wh, fps=fps)
            data[f"url_{side}"] = f"/data/local-files/?d={side}{number}.mp4"
            results += drawn(chance, side, rate, count / fps, math.ceil if number % 2 else round)
        tasks.append({"data": data, "annotations": [{"result": results}]})
    project = studio.new_project(PAIR)
    studio.api("POST", f"/api/projects/{project}/import", json=tasks)

    def exported(folder, *source):
        said = pacer(f"export mot -o {folder}", *source)
        files = {file.relative_to(folder): file.read_text() for file in Path(folder).glob("*/gt/*.txt")}
        return files, sorted(line for line in said.splitlines() if line.startswith("note:") and "size_" in line)

    truth = exported("project", "--project", project)
    assert len(truth[0]) == 4 * len(tasks)
    assert truth[1]
    for form in ("JSON", "JSON_MIN"):
        for filled in ("false", "true"):
            options = {"exportType": form, "interpolate_key_frames": filled}
            text = json.dumps(studio.api("GET", f"/api/projects/{project}/export", params=options))
            assert ('"auto"' in text) == (filled == "true")
            Path("export.json").write_text(text)
            assert exported(form + filled, "export.json") == truth, (form, filled)


@pytest.mark.parametrize("rate", [24, 25, NTSC, 29.97, 12.5, 59.94])
@pytest.mark.parametrize("rounding", [round, math.ceil])
def test_the_rate_is_told_however_frames_were_counted(rate, rounding):
    for duration in (13 / 6, 10.01, 61.37):
        (box,) = region("a", key(1), key(2), rate=rate, frames=rounding(duration * rate))
        box["value"]["duration"] = duration
        found = timing([box])
        assert (found.rate, found.frame_count) == (rate, round(duration * rate))


def test_a_count_that_was_rounded_up_moves_no_box(pacer):
    numbered_clip("clip.mp4", 65, (320, 96))
    (box,) = region("a", key(1, 0), key(45, 0), key(53, 80, enabled=False), frames=55)
    box["value"]["duration"] = 65 / 30
    save(task([box]))
    pacer("export mot tasks.json -o out --video clip.mp4")
    assert (rows()[55, 2], rows()[-1, 0]) == (65, 63)


def test_interpolated_keyframes_that_were_edited_since_are_kept(pacer):
    keys = [key(1, 0), key(2, 50, auto=True), key(3, 20, enabled=False)]
    found, _ = sequences(task(region("a", *keys)))
    assert found["clip"].tracks[0].keyframes.xywh[:, 0].tolist() == [0, 100, 40]


@pytest.mark.parametrize(
    ("data", "tags", "names"),
    [
        ({"b": "2.mp4", "a": "1.mp4"}, ("a", "b"), ("1", "2")),
        ({"clip2": "2.mp4", "clip1": "1.mp4"}, ("video1", "video2"), ("1", "2")),
        ({"other": "2.mp4", "video": "1.mp4"}, ("video", "ir"), ("1", "2")),
        ({"a": "https://cams.example/1", "b": "https://cams.example/2"}, ("a", "b"), ("1", "2")),
        ({"a": "x/day.mp4", "b": "y/day.mp4"}, ("a", "b"), ("day-a", "day-b")),
        ({"video": "day.mp4"}, ("a", "b"), ("day-a", "day-b")),
        ({"x": "1.mp4", "y": "2.mp4"}, ("a", "b"), ("task-1-a", "task-1-b")),
    ],
)
def test_each_video_of_a_task_is_a_sequence(pacer, data, tags, names):
    first, second = on(tags[0], still("one") + span("s", "Walking", 1, 2)), on(tags[1], still("two"))
    relation = [{"type": "relation", "from_id": "s", "to_id": "one"}]
    found, notes = sequences(task(second, first, relation, data=data))
    assert {name: [track.id for track in each.tracks] for name, each in found.items()} == {
        names[0]: ["one"],
        names[1]: ["two"],
    }
    assert ([one.who for one in found[names[0]].behaviours], notes) == (["P1"], "")


def test_work_on_the_second_video_alone_is_on_that_video(pacer):
    found, _ = sequences(task(on("b", still("two")), data={"a": "1.mp4", "b": "2.mp4"}))
    assert list(found) == ["2"]


def test_videos_that_the_file_cannot_tell_apart_are_not_guessed(pacer):
    for name in "12":
        numbered_clip(f"{name}.mp4", 50, fps=25)
    with pytest.raises(PacerError, match="does not say which of the task's videos 'a' is on; use --project"):
        sequences(task(on("a", still("one")), on("b", still("two")), data={"x": "1.mp4", "y": "2.mp4"}), size_wh=None)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"data": {"video": "http://[host/bad.mp4"}}, "Invalid IPv6 URL"),
        ({"data": ["bad.mp4"]}, "malformed"),
        ({"meta": {"pacer": {"version": 2}}}, "Pacer's format 2"),
        ({"annotations": [{"result": [None]}]}, "malformed"),
        ({"annotations": 3}, "malformed"),
    ],
)
def test_a_task_whose_video_or_tags_cannot_be_told_stops_no_other(pacer, damage, cause):
    good = {"id": 2, "data": {"video": "good.mp4"}, "annotations": [{"result": still("a")}]}
    found, notes = sequences(good | {"id": 1, "data": {"video": "bad.mp4"}} | damage, good)
    assert list(found) == ["good"]
    assert notes.startswith("task 1") and cause in notes and notes.endswith("it is left out")


def test_a_renamed_tag_is_still_one_video(pacer):
    found, _ = sequences(task(still("a")), task(on("film", still("b")), video="other.mp4"))
    assert [len(each.tracks) for each in found.values()] == [1, 1]


def test_json_min_ties_values_to_regions_by_their_place_and_names_what_it_cannot_tie(pacer):
    boxes = [still(name, x=x)[0]["value"] for name, x in (("a", 10), ("b", 50))]
    mark = span("check-a", "Check", 1, 1)[0]["value"]
    row = {"video": "clip.mp4", "place": "gate", "id": 3, "box": boxes, "size": [boxes[1] | {"number": 7}]}
    row |= {"span": [mark], "who": ["P4", "P9"], "mood": "calm", "annotator": 1, "annotation_id": 3}
    found, notes = sequences(row)
    assert [(track.who, dict(track.attributes)) for track in found["clip"].tracks] == [
        ("P4", {}),
        ("P9", {"size": ("7",)}),
    ]
    assert notes == "task 3: `mood` is left out: JSON-MIN does not say to which regions it belongs; use JSON"


@pytest.mark.parametrize("is_min", [False, True])
def test_a_region_of_an_unknown_type_is_left_out_with_a_note(pacer, is_min):
    (box,) = still("a")
    lane = {"labels": ["Kerb"], "sequence": [{"frame": 1, "enabled": True, "vertices": [{"x": 5, "y": 90}]}]}
    vector = {"id": "l", "from_name": "lane", "to_name": "video", "type": "videovectorlabels", "value": lane}
    row = {"video": "clip.mp4", "id": 1, "box": [box["value"]], "lane": [lane], "annotation_id": 1}
    found, notes = sequences(row if is_min else task([box, vector]))
    assert len(found["clip"].tracks) == 1
    assert notes == f"clip: results of type {'lane' if is_min else 'videovectorlabels'} are left out (1)"


def test_rejected_work_is_left_out_with_a_note(pacer):
    rejected = work(still("wrong"), id=2, completed_by=2, ground_truth=True, last_action="rejected")
    mended = task(annotations=[work(still("right"), id=1, completed_by=1, last_action="fixed_and_accepted"), rejected])
    alone = task(video="other.mp4", annotations=[rejected])
    found, notes = sequences(mended, alone)
    assert {name: each.tracks[0].id for name, each in found.items()} == {"clip": "right"}
    assert "clip: annotations that were rejected in review are left out (1) other: left out: it was rejected" in notes
    assert (submitted_work(mended)["id"], submitted_work(alone)) == (1, None)


@pytest.mark.parametrize(("classes", "label"), [("Person", "Person"), ("Person Car", None), ("Person Track", "Track")])
def test_the_track_key_is_no_class_of_a_project(classes, label):
    listed = "".join(f'<Label value="{name}"/>' for name in classes.split())
    roles = read_roles(shipped_config("video").replace('<Label value="Person"/>', listed))
    (track,) = saved_annotation(still("a", label="Track"), "", Video.steady((200, 100), 25, 50), 25, roles).tracks
    assert track.label == label


@pytest.mark.parametrize(("first", "label"), [(None, None), ("Car", "Car"), ("Track", "Track")])
def test_the_track_key_is_no_class_in_a_file(pacer, first, label):
    meta = {"pacer": {"version": 1, "id": "a", "who": "P1", "label": first}}
    found, notes = sequences(
        task(still("a", label="Track", meta=meta)), task(still("b", label="Track"), video="rail.mp4")
    )
    assert [each.tracks[0].label for each in found.values()] == [label, "Track"]
    assert ("Track key" in notes) == (label is None)
