"""A small race in a real Label Studio. Each camera's video is a run of real photos, one runner in each."""

import csv
import json

import cv2
import numpy as np
import pytest

from exporters.label_studio.results import task
from exporters.label_studio.suggestions import Proposal, with_proposals
from label_configs.roles import read_roles, shipped_config
from ml_backend.identity import appearance
from ml_backend.identity.identities import Identities
from ml_backend.identity.queries import answer
from ml_backend.identity.store import PeopleStore
from ml_backend.prelabel.superseding import overwrite
from ml_backend.runtime.cache import Cache
from ml_backend.runtime.settings import Settings
from ml_backend.studio.task_ref import VERSION_PREFIX
from ml_backend.studio.uploads import media_data
from tests.clips import write_video
from tracks.annotation import Annotation
from tracks.boxes import areas, to_xywh
from tracks.errors import PacerError
from tracks.stills import read_picture
from tracks.track import Keyframes, Track
from tracks.video import probe

BIBS = ("3531", "2078", "3719")
ROSTER = """Bib,Name,5K,10K
3531,"Ash, Ada",0:20:00,0:40:00
2078,<b>Bo</b> $track,0:20:01,0:40:02
3719,Cy Birch,0:20:02,0:40:04
3532,Di Birch,0:20:30,0:41:00
9000,Ed Slow,0:40:00,1:20:00
"""


@pytest.fixture(scope="module")
def identities(own_home, studio):
    return Identities(Settings.from_environment(own_home | studio.environment))


@pytest.fixture(scope="module")
def cameras(identities, photos, tmp_path_factory):
    """Each video's file, and its tracks r0, r1 and r2."""
    folder, made = tmp_path_factory.mktemp("race"), []
    for camera, name in enumerate(("early", "late")):
        pictures = [cv2.resize(read_picture(photos[bib][camera]), (480, 720)) for bib in BIBS]
        path = write_video(folder / f"{name}.mp4", np.repeat(pictures, 2, axis=0), fps=2)
        tracks = []
        for place, picture in enumerate(pictures):
            boxes = identities.recogniser.people_in(picture).xyxy
            keyframes = Keyframes.on_frames(np.arange(2) + 2 * place, to_xywh(boxes[[areas(boxes).argmax()] * 2]))
            tracks.append(Track(f"r{place}", keyframes, "Person", who=f"P{place + 1}"))
        made.append((path, Annotation(name, probe(path), tuple(tracks))))
    return made


class Race:
    def __init__(self, studio, identities, cameras, pacer, environment):
        self.studio, self._pacer, self._environment = studio, pacer, environment
        self.id, roles = studio.new_project(shipped_config("video"), "race"), read_roles(shipped_config("video"))
        made = [
            task(annotation, "", roles, model_version=f"{VERSION_PREFIX}test").task
            | {"data": media_data(identities.settings, identities.studio, self.id, roles, path)}
            for path, annotation in cameras
        ]
        self.tasks = identities.studio.import_tasks(self.id, made)

    def run(self, command, *arguments):
        return self._pacer(command, self.id, *arguments, **self._environment)

    def made(self, command, *arguments):
        """The id of the project that the command prints."""
        return int(self.run(command, *arguments).split("/")[-2])

    def predicted(self, camera):
        return self.studio.tasks(self.id)[camera]["predictions"][0]["result"]

    def names(self, camera):
        return [one["value"]["text"][0] for one in self.predicted(camera) if one["from_name"] == "identity"]

    def typed(self, camera, **names):
        return {"result": with_proposals(self.predicted(camera), {r: Proposal(name, []) for r, name in names.items()})}

    def submit(self, camera, **names):
        return self.studio.api("POST", f"/api/tasks/{self.tasks[camera]}/annotations", json=self.typed(camera, **names))

    def exported(self, folder):
        self._pacer("export", "mot", "--project", self.id, "-o", folder, **self._environment)
        with (folder / "identities.csv").open() as file:
            return {row["identity"]: row["sequences"] for row in csv.DictReader(file)}


@pytest.fixture
def new_race(studio, identities, cameras, pacer, own_home):
    return lambda count=2: Race(studio, identities, cameras[:count], pacer, own_home | studio.environment)


@pytest.fixture
def race(new_race):
    return new_race()


@pytest.fixture
def timed(race, tmp_path):
    """Adds the roster, and puts the cameras at 3 and 8 km."""

    def add(*options):
        (tmp_path / "results.csv").write_text(ROSTER)
        rows = "video,camera,km,recorded\nearly.mp4,3,3,2024-05-01 09:12:00Z\nlate.mp4,8,8,2024-05-01 09:32:00Z\n"
        (tmp_path / "cameras.csv").write_text(rows)
        assert ",late.mp4,8,8.0," in race.run("cameras", tmp_path / "cameras.csv")
        race.run("roster", tmp_path / "results.csv", *options)

    return add


def test_the_gallery_follows_submissions_corrections_deletions_and_a_new_embedder(race, identities, monkeypatch):
    identities.follow(race.id)
    assert race.names(1) == []
    assert not identities.project(race.id).store.exists()

    saved = race.submit(0, r0="Ada")
    identities.follow(race.id)
    assert race.names(1)[0] == "Ada"

    race.studio.api("PATCH", f"/api/annotations/{saved['id']}", json=race.typed(0, r0="Eve"))
    monkeypatch.setattr(appearance, "FORMAT", 2)
    race.run("identify")
    assert race.names(1)[0] == "Eve"
    assert len(identities.project(race.id).store.vectors(identities.recogniser.version())) == 6

    race.studio.api("DELETE", f"/api/annotations/{saved['id']}")
    race.run("identify")
    assert race.names(1) == ["L2R1", "L2R2", "L2R3"]


def test_a_prediction_that_a_new_version_overwrites_gets_its_names_again(race, identities):
    (plain,) = identities.studio.predictions(race.tasks[1])
    race.submit(0, r0="Ada")
    identities.follow(race.id)
    overwrite(identities.studio, [plain], plain | {"model_version": f"{VERSION_PREFIX}next"})
    assert race.names(1) == []
    identities.follow(race.id)
    assert race.names(1)[0] == "Ada"


def test_a_gallery_is_shared_only_when_asked(new_race):
    one, other = new_race(1), new_race()
    one.submit(0, r0="Ada")
    one.run("identify")
    other.run("identify")
    assert "Ada" not in json.dumps(other.predicted(1))
    other.run("share", "--from", one.id)
    assert other.names(1)[0] == "Ada"
    review = other.made("review", "--all")
    other.run("share")
    one.run("forget", "Ada")
    assert "Ada" not in json.dumps([other.studio.tasks(other.id), other.studio.tasks(review)])
    assert other.names(0) == ["L1R1", "L1R2", "L1R3"]


def test_bibs_fill_in_the_roster_and_the_editor_can_ask(race, timed, identities, cameras):
    timed()
    assert race.names(0) == race.names(1) == list(BIBS)

    path, annotation = cameras[1]
    sent = race.studio.tasks(race.id)[1]

    def ask(text=None, given=sent):
        return answer(identities, race.id, given, annotation.tracks[0], path, annotation.video, text)

    assert ask().startswith("1. 3531 (Ash, Ada): 99%, bib read as 3531, ")
    assert ask("BIR").startswith("1. 3719 (Cy Birch): passes ")
    for text, bibs in (("53", {"3531", "3532"}), ("near", {*BIBS, "3532"}), ("near Ed Slow", {"9000"})):
        assert {line.split()[1] for line in ask(text).split(" | ")} == bibs
    with pytest.raises(PacerError, match="only for a task that Label Studio sends"):
        ask("a", {"id": race.tasks[1]})


def test_an_answer_by_hotkey_reaches_suggestions_and_exports_and_edits_no_annotation(race, timed, editor, tmp_path):
    timed("--no-bibs", "--start", "2024-05-01 11:00+02:00")
    assert race.names(0) == ["L3R1", "L3R2", "L3R3"]
    saved = race.submit(0)
    review = race.made("review")
    asked = next(one for one in race.studio.tasks(review) if "P1 in early.mp4" in one["data"]["question"])
    choice = next(one for one in asked["data"]["candidates"] if one["value"] == "3531")

    editor.open(review, asked["id"])
    assert editor.page.get_by_text("2078 (<b>Bo</b> $track)").last.is_visible()
    editor.page.keyboard.press(choice["hotkey"])
    editor.screenshot(tmp_path / "review.png")
    editor.submit()
    race.run("identify")
    assert race.names(1)[0] == "3531"
    race.studio.api("DELETE", f"/api/projects/{review}")
    race.made("review")  # Its tasks get the ids of the deleted ones.
    second = race.submit(1)
    assert race.exported(tmp_path / "out")["3531"] == "early late"
    assert race.studio.tasks(race.id)[0]["annotations"][0]["result"] == saved["result"]
    assert [line.split(",")[-1] for line in race.run("appearances", "ada ash").splitlines()[1:]] == ["review", "pacer"]

    for name in ("Bea", "3531"):  # Changed back by a person, the name is no longer Pacer's.
        race.studio.api("PATCH", f"/api/annotations/{second['id']}", json=race.typed(1, r0=name))
        listed = race.run("appearances", "3531")
    assert listed.endswith(",person\n")


def test_a_forgotten_person_leaves_no_trace_and_does_not_come_back(race, timed, identities, photos, tmp_path):
    (tmp_path / "photos/Ada Ash").mkdir(parents=True)
    (tmp_path / "photos/Ada Ash/1.jpg").symlink_to(photos["3531"][0])
    timed("--no-bibs", "--photos", tmp_path / "photos")
    assert race.names(1)[0] == "3531"
    race.submit(0, r0="ash ada")
    review, dashboard = race.made("review", "--all"), race.made("dashboard")
    rows = {one["data"]["identity"]: one["data"] for one in race.studio.tasks(dashboard)}
    assert (rows["3531"]["km_8"], rows["3531"]["seen"], rows["9000"]["seen"]) == ("00:32:00", 2, 0)
    assert "Ada" in json.dumps(race.studio.tasks(review))

    with Cache(identities.settings).writing("a.analysis") as file:
        file.write(b"embeddings")
    assert "Appearances: 2" in race.run("forget", "3531")
    assert not Cache(identities.settings).find("a.analysis")
    (tmp_path / "photos/Ada Ash").rename(tmp_path / "photos/Ash Ada")
    timed("--no-bibs", "--photos", tmp_path / "photos")
    left = [race.predicted(0), race.predicted(1), race.studio.tasks(review), race.studio.tasks(dashboard)]
    assert "Ash, Ada" not in json.dumps(left)
    assert '"3531"' not in json.dumps(left)
    store = identities.project(race.id).store
    assert not any(
        name in store.path.read_bytes() for name in (b"Ada Ash", b"Ash Ada", b"Ash, Ada", b"ash ada", b'"3531"')
    )
    assert len(PeopleStore(store.path).vectors(identities.recogniser.version())) == 4
    assert "3531" not in race.exported(tmp_path / "out")
    with pytest.raises(PacerError, match="no one person is known as '3531'"):
        race.run("appearances", "3531")
