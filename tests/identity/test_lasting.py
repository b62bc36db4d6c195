"""What people said of a target outlasts its tracks. In a real Label Studio, with coloured blocks for people."""

import base64
import csv
import io
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from exporters.label_studio.results import task
from exporters.label_studio.suggestions import Proposal, with_proposals
from label_configs.roles import read_roles, shipped_config
from ml_backend.identity.forgetting import forget
from ml_backend.identity.identities import Identities
from ml_backend.identity.lookups import forgotten_regions
from ml_backend.identity.naming import any_order, fingerprint, is_forgotten
from ml_backend.identity.review import ask_again
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.weights import HUB_EMBEDDER
from ml_backend.prelabel.superseding import overwrite
from ml_backend.runtime.settings import Settings
from ml_backend.studio.task_ref import VERSION_PREFIX
from ml_backend.studio.uploads import media_data
from tests.clips import write_video
from tracks.annotation import Annotation
from tracks.errors import PacerError
from tracks.track import Keyframes, Track
from tracks.video import probe

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
FRAMES = 12
CONFIG = shipped_config("video").replace('<Label value="Person"', '<Label value="Dog"/><Label value="Person"')
SIDE = """<Video name="{0}" value="${0}" frameRate="6"/><VideoRectangle name="box_{0}" toName="{0}"/>
<Labels name="labels_{0}" toName="{0}"><Label value="Person"/></Labels>
<TextArea name="identity_{0}" toName="{0}" perRegion="true"/>"""
ROSTER = "Bib,Name,5K,10K\n3531,Ada Ash,0:20:00,0:40:00\n2078,Bo Beech,0:20:01,0:40:02\n"


def box(colour, frame):
    return 8 + 4 * frame + 60 * list(COLOURS).index(colour), 16, 32, 64


def tracks(*pieces, shift=0, label="Person"):
    """P1, P2 and so on. Each is a colour, or a colour with its first and last frame."""
    for number, piece in enumerate(pieces, 1):
        colour, first, last = (piece, 0, FRAMES - 1) if isinstance(piece, str) else piece
        frames = np.arange(first, last + 1)
        xywh = np.array([box(colour, frame) for frame in frames], dtype=float) + shift
        yield Track(f"r{number}", Keyframes.on_frames(frames, xywh), label, who=f"P{number}")


def has_red(content):
    picture = np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).astype(int)
    return bool((picture[..., 0] - picture[..., 1:].max(axis=2) > 150).any())


class ColourEmbedder:
    def embed(self, picture, xyxy):
        vector = np.eye(3)[picture.mean(axis=(0, 1)).argmax()]
        return vector[None]


@pytest.fixture(autouse=True)
def embedders(monkeypatch):
    """The names of those that were asked for."""
    used = set()
    monkeypatch.setattr(
        ModelRegistry, "embedder", lambda self, name: used.add(name or self.settings.embedder) or ColourEmbedder()
    )
    return used


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    pictures = np.full((FRAMES, 96, 224, 3), 128, dtype=np.uint8)
    for frame in range(FRAMES):
        for colour, rgb in COLOURS.items():
            x, y, width, height = box(colour, frame)
            pictures[frame, y : y + height, x : x + width] = rgb
    folder = tmp_path_factory.mktemp("blocks")
    return [write_video(folder / f"{name}.mp4", pictures, fps=6) for name in ("hall", "yard")]


class Site:
    """Two videos, 0 and 1, each pre-labelled with red, green and blue."""

    def __init__(self, studio, videos, pacer, folder, label="Person"):
        self.studio, self._pacer, self.folder, self._video = studio, pacer, folder, probe(videos[0])
        self._environment = studio.environment | {"PACER_HOME": str(folder / "home")}
        self.identities = Identities(Settings.from_environment(self._environment))
        self.id, self._roles, self._versions = studio.new_project(CONFIG, "blocks"), read_roles(CONFIG), 0
        client = self.identities.studio
        data = [media_data(self.identities.settings, client, self.id, self._roles, path) for path in videos]
        made = self._task(tracks(*COLOURS, label=label))
        self.tasks = client.import_tasks(self.id, [made | {"data": one} for one in data])
        self.project = self.identities.project(self.id)

    def _task(self, proposed):
        self._versions += 1
        annotation = Annotation("", self._video, tuple(proposed))
        return task(annotation, "", self._roles, model_version=f"{VERSION_PREFIX}{self._versions}").task

    def run(self, command, *arguments):
        return self._pacer(command, self.id, *arguments, **self._environment)

    def made(self, command, *arguments):
        return int(self.run(command, *arguments).split("/")[-2])

    def roster(self, text=ROSTER):
        (self.folder / "results.csv").write_text(text)
        return self.run("roster", self.folder / "results.csv", "--no-bibs")

    def renew(self, video, *pieces, shift=2):
        (new,) = self._task(tracks(*pieces, shift=shift))["predictions"]
        overwrite(self.identities.studio, self.identities.studio.predictions(self.tasks[video]), new)
        self.identities.update(self.project)

    def predicted(self, video):
        return self.identities.studio.predictions(self.tasks[video])[0]["result"]

    def names(self, video):
        """With ? for a placeholder."""
        texts = {one["id"]: one["value"]["text"][0] for one in self.predicted(video) if one["from_name"] == "identity"}
        return {region: re.sub(r"L\dR\d+", "?", text) for region, text in texts.items()}

    def submit(self, video, instead_of=None, **names):
        result = with_proposals(self.predicted(video), {region: Proposal(name, []) for region, name in names.items()})
        route = f"annotations/{instead_of['id']}" if instead_of else f"tasks/{self.tasks[video]}/annotations"
        saved = self.studio.api("PATCH" if instead_of else "POST", f"/api/{route}", json={"result": result})
        self.identities.update(self.project)
        return saved

    def questions(self, review):
        """Those that the label stream would show, by "P1 in yard"."""
        waiting = [one for one in self.studio.tasks(review) if not one["annotations"]]
        return {re.search(r"P\d in \w+", one["data"]["question"])[0]: one for one in waiting}

    def answer(self, question, text=None, choice=None, **fields):
        values = [("other", "textarea", {"text": [text]})] * bool(text)
        values += [("match", "choices", {"choices": [choice]})] * bool(choice)
        result = [{"from_name": tag, "to_name": "track", "type": kind, "value": value} for tag, kind, value in values]
        self.studio.api("POST", f"/api/tasks/{question['id']}/annotations", json={"result": result, **fields})

    def sources(self, person):
        return [(row["who"], row["source"]) for row in csv.DictReader(self.run("appearances", person).splitlines())]

    def export(self, kind, table, *options):
        out = self.folder / f"out{len(list(self.folder.iterdir()))}"
        self._pacer("export", kind, "--project", self.id, "-o", out, *options, **self._environment)
        return out, list(csv.DictReader((out / table).read_text().splitlines()))

    def assert_no_trace_of_red(self, *names):
        """In the store, the predictions, the review and the dashboard."""
        store, notes = self.project.store, self.project.store.state()
        shown = [self.predicted(0), self.predicted(1)]
        shown += [
            one["data"] for number in {notes.review, notes.dashboard} - {None} for one in self.studio.tasks(number)
        ]
        jpegs = re.findall(r"image/jpeg;base64,([\w+/=]+)", json.dumps(shown))
        with closing(sqlite3.connect(store.path)) as database:
            crops = [jpeg for (jpeg,) in database.execute("SELECT jpeg FROM pictures")]
        assert crops
        assert not any(map(has_red, [*crops, *map(base64.b64decode, jpegs)]))
        text = re.sub(r"base64,[\w+/=]+", "", json.dumps(shown))
        assert not [name for name in names if name in text or f'"{name}"'.encode() in store.path.read_bytes()]


@pytest.fixture
def site(studio, videos, pacer, tmp_path):
    return Site(studio, videos, pacer, tmp_path)


def test_answers_hold_through_renewals_that_renumber_cut_hold_back_and_join_tracks(site):
    site.submit(0, r1="Ada", r2="Bo")
    asked = site.questions(review := site.made("review", "--all"))
    site.answer(asked["P1 in yard"], "Eve")
    site.renew(1, "green", ("red", 0, 5), ("red", 6, 11))
    site.answer(asked["P3 in yard"], "Cy")  # Of a track that is gone just now.
    assert site.names(1) == {"r1": "Bo", "r2": "Eve", "r3": "Eve"}
    site.renew(1, "blue", "green", "red", shift=-2)
    assert site.names(1) == {"r1": "Cy", "r2": "Bo", "r3": "Eve"}
    site.made("review", "--all")
    assert {who for who in site.questions(review) if "yard" in who} == {"P2 in yard"}


def test_tracks_with_different_answers_that_become_one_are_asked_about(site):
    site.submit(0, r1="Ada")
    site.renew(1, ("red", 0, 5), ("red", 6, 11))
    asked = site.questions(review := site.made("review", "--all"))
    site.answer(asked["P1 in yard"], "Eve")
    site.answer(asked["P2 in yard"], "Cy")
    site.renew(1, "red")
    site.made("review")
    question = site.questions(review)["P1 in yard"]
    assert question["data"]["question"].startswith("Its parts were named ")
    site.answer(question, choice="Cy")
    site.renew(1, "green", "red", shift=-2)
    assert site.names(1)["r2"] == "Cy"


def test_work_on_older_pre_labels_gets_the_answers_of_its_own_boxes(site):
    site.submit(0, r1="Ada")
    opened = site.predicted(1)
    site.renew(1, "blue", "green", "red")
    site.answer(site.questions(site.made("review", "--all"))["P3 in yard"], "Eve")
    site.studio.api("POST", f"/api/tasks/{site.tasks[1]}/annotations", json={"result": opened})
    assert site.sources("Eve") == [("P1", "review")]


def test_the_forgotten_stay_forgotten_when_the_pre_labels_are_renewed(site):
    site.submit(0, r1="Ada", r2="Bo")
    site.made("review", "--all")
    site.run("forget", "Ada")
    site.renew(1, "green")
    site.renew(1, "green", ("red", 0, 5), ("red", 6, 11), shift=-2)
    site.made("review", "--all")
    site.assert_no_trace_of_red("Ada")
    assert site.names(1) == {"r1": "Bo"}
    _, rows = site.export("crops", "crops.csv", "--predictions")
    assert {row["identity"] for row in rows if row["sequence"] == "yard"} == {"Bo"}


def test_a_track_that_is_given_a_forgotten_name_is_forgotten(site):
    site.renew(1, "green")
    site.submit(0, r1="Ada Ash", r2="Bo", r3="Cy")
    site.run("forget", "Ada Ash")
    site.renew(1, "green", "red")
    site.answer(site.questions(site.made("review", "--all"))["P2 in yard"], "Ash, Ada")
    site.made("review", "--all")
    site.assert_no_trace_of_red("Ada Ash", "Ash, Ada")


def test_forgetting_a_name_without_letters_bars_no_track_without_a_name():
    barred = {fingerprint("?"), fingerprint(any_order("?"))}
    assert [is_forgotten(text, barred) for text in ("?", "", "??")] == [True, False, False]


def test_a_forgotten_name_is_exported_from_no_video_of_a_task(studio, videos, pacer, tmp_path):
    site, sides = Site(studio, videos, pacer, tmp_path), ("left", "right")
    data = {side: one["data"]["video"] for side, one in zip(sides, studio.tasks(site.id), strict=True)}
    site.id = studio.new_project(f"<View>{''.join(map(SIDE.format, sides))}</View>")

    def region(side, colour, name=None):
        share = np.array([box(colour, 0), box(colour, FRAMES - 1)]) / np.tile([2.24, 0.96], 2)
        keys = [dict(zip(("x", "y", "width", "height"), one, strict=True)) for one in share.tolist()]
        sequence = [key | {"frame": frame, "enabled": True} for key, frame in zip(keys, (1, FRAMES), strict=True)]
        place = {"id": side + colour, "to_name": side}
        value = {"sequence": sequence, "labels": ["Person"]}
        named = [place | {"from_name": f"identity_{side}", "type": "textarea", "value": {"text": [name]}}]
        return [place | {"from_name": f"box_{side}", "type": "videorectangle", "value": value}, *named * bool(name)]

    work = [*region("left", "red", "3531"), *region("right", "red", "3531 Ada Ash"), *region("right", "green", "2078")]
    proposed = {"model_version": f"{VERSION_PREFIX}1", "result": region("left", "red")}
    rows = [{"data": data, "annotations": [{"result": work}]}, {"data": data, "predictions": [proposed]}]
    rows += [{"data": data, "annotations": [{"result": region("right", "red", "Ada Ash")}]}]
    site.tasks = site.identities.studio.import_tasks(site.id, rows)
    site.roster()
    assert [one["from_name"] for one in site.predicted(1)] == ["box_left", "identity_left"]

    forgotten = forget(site.identities, site.identities.project(site.id), "Ada Ash", lambda *_: None)
    assert forgotten.remaining == [site.tasks[0], site.tasks[2]]
    assert "3531" not in json.dumps(site.predicted(1))
    out, rows = site.export("crops", "crops.csv")
    assert {row["identity"] for row in rows} == {"2078"}
    assert not any(has_red((out / row["file"]).read_bytes()) for row in rows)
    project, named = studio.api("GET", f"/api/projects/{site.id}/"), replace(*tracks("red"), identity="Ash, Ada")
    assert forgotten_regions(site.identities.settings, project, site.tasks[0], [named]) == {"leftred", "r1"}


@pytest.mark.parametrize("change", ["spelling", "bib", "other person"])
def test_someone_whose_name_changed_is_forgotten_under_every_name(site, change):
    first = {"spelling": "Adda Ash", "bib": "Ada Ash", "other person": "Bo Beech"}[change]
    saved = site.submit(0, r1=first)
    site.submit(1)
    site.answer(site.questions(site.made("review", "--all"))["P2 in yard"], "Bo Beech")
    site.made("dashboard")
    if change == "bib":
        site.roster()
    else:
        site.submit(0, saved, r1="Ada Ash")
    if change == "other person":
        site.submit(1, site.studio.tasks(site.id)[1]["annotations"][0], r1="Ada Ash")
    assert "Appearances: 2" in site.run("forget", "Ada Ash")
    site.assert_no_trace_of_red("Ada Ash", "Adda Ash", "3531")
    assert "roster: 1" in site.roster()
    out, rows = site.export("crops", "crops.csv")
    assert len({(row["sequence"], row["identity"]) for row in rows}) == 4
    assert not any(has_red((out / row["file"]).read_bytes()) for row in rows)


def test_a_corrected_spelling_is_one_person_who_keeps_the_notes_in_the_dashboard(site):
    saved = site.submit(0, r1="Adda", r2="Bo")
    site.answer(site.questions(site.made("review", "--all"))["P2 in yard"], choice="Bo")
    site.submit(1)
    dashboard = site.made("dashboard")
    (row,) = (one for one in site.studio.tasks(dashboard) if one["data"]["identity"] == "Adda")
    site.studio.api("POST", f"/api/tasks/{row['id']}/annotations", json={"result": []})
    site.submit(0, saved, r1="Ada", r2="Beau")
    _, rows = site.export("mot", "identities.csv")
    assert {(row["identity"], row["sequences"]) for row in rows if row["identity"][0] != "L"} == {
        ("Ada", "hall yard"),
        ("Beau", "hall yard"),
    }
    site.made("dashboard")
    rows = {
        one["data"]["identity"]: one["id"] for one in site.studio.tasks(dashboard) if one["data"]["identity"][0] != "L"
    }
    assert (rows.keys(), rows["Ada"]) == ({"Ada", "Beau"}, row["id"])


def test_one_bib_for_two_simultaneous_tracks_is_asked_again_and_stops_no_export(site):
    site.roster()
    site.submit(0, r1="3531")
    site.submit(1)
    asked = site.questions(review := site.made("review", "--all"))
    for who in ("P1 in yard", "P2 in yard"):
        site.answer(asked[who], "3531")
    site.export("mot", "identities.csv")
    for _ in range(2):  # As the server does.
        ask_again(site.identities, site.project)
    assert len(site.studio.tasks(review)) == len(asked) + 2
    asked = site.questions(review)
    assert asked["P2 in yard"]["data"]["question"].startswith("P1 shows at the same time, and is also 3531.")
    site.answer(asked["P2 in yard"], "2078")
    assert site.sources("3531") == [("P1", "person"), ("P1", "review")]


def test_a_mistyped_bib_is_questioned_and_a_question_without_an_answer_is_shown_again(site, editor, tmp_path):
    site.roster()
    site.submit(0, r1="3531", r2="2087")
    asked = site.questions(review := site.made("review", "--all"))
    site.answer(asked["P1 in yard"], "3513")
    site.answer(asked["P2 in yard"])
    site.answer(asked["P3 in yard"], was_cancelled=True)
    dashboard = site.made("dashboard")
    assert {"3513", "2087"}.isdisjoint(one["data"]["identity"] for one in site.studio.tasks(dashboard))

    assert f"review: {len(asked)}," in site.run("review", "--all")
    again = site.questions(review)
    assert again.keys() == asked.keys()
    editor.page.set_viewport_size({"width": 1366, "height": 768})
    editor.open(review, again["P1 in yard"]["id"])
    assert editor.page.get_by_text("The roster has no one runner 3513. Who is P1").last.is_visible()
    editor.page.keyboard.press("2")
    editor.screenshot(tmp_path / "questioned.png")
    editor.submit()
    site.answer(again["P2 in hall"], choice="2087")  # Given twice, it is a runner whom the roster lacks.
    assert site.sources("3531") == [("P1", "person"), ("P1", "review")]
    assert site.sources("2087")[0] == ("P2", "person")


def test_the_dashboard_gets_tabs_for_later_races_and_one_kind_of_time_in_a_column(site):
    site.submit(0, r1="Ada Ash", r2="Zoe")
    dashboard = site.made("dashboard")
    races = ("North", "South", "East", "West")
    rows = (
        f"{bib},{name},{race},0:20:00,0:40:00"
        for bib, name, race in zip("1234", ("Ada Ash", *"XYZ"), races, strict=True)
    )
    site.roster("\n".join(["Bib,Name,Race,5K,10K", *rows]))
    (site.folder / "cameras.csv").write_text("video,camera,km,recorded\nhall.mp4,Hall,5,2024-05-01 09:12:00\n")
    site.run("cameras", site.folder / "cameras.csv")
    for _ in range(2):
        site.made("dashboard")
    assert [tab["title"] for tab in site.identities.studio.tabs(dashboard)] == ["Everyone", *races]
    data = {one["data"]["identity"]: one["data"] for one in site.studio.tasks(dashboard)}
    assert [(data[one]["km_5"], data[one]["at_hall"][:5]) for one in ("1", "2", "Zoe")] == [
        ("00:20:00", "09:12"),
        ("00:20:00", ""),
        ("", "09:12"),
    ]


def test_a_store_without_tubes_opens_whole_though_the_pre_labels_were_renewed_first(site):
    site.submit(0, r1="Ada", r2="Bo")
    site.renew(1, ("red", 0, 5), ("green", 3, 11), "blue")
    site.answer(site.questions(site.made("review", "--all"))["P2 in yard"], "Eve")
    site.run("forget", "Ada")
    with closing(sqlite3.connect(site.project.store.path)) as database, database:
        assert {name for (name,) in database.execute("SELECT name FROM documents")} == {"Notes", "Roster"}
        database.execute("DROP TABLE trails")
        for number, text in database.execute("SELECT task, json FROM clips").fetchall():
            clip = json.loads(text) | {"stamp": "another"}
            del clip["former"]
            for target in clip["targets"]:
                del target["follows"], target["asked"], target["called"]
            database.execute("UPDATE clips SET json = ? WHERE task = ?", (json.dumps(clip).encode(), number))
    site.renew(1, ("green", 3, 11), ("red", 0, 5), shift=-2)
    assert site.names(1) == {"r1": "Eve"}
    site.assert_no_trace_of_red("Ada")


def test_other_classes_have_their_own_embedder_and_get_a_name_only_from_a_person(
    studio, videos, pacer, tmp_path, embedders
):
    site = Site(studio, videos, pacer, tmp_path, label="Dog")
    site.run("identify")
    assert not embedders
    site.submit(0, r1="Rex", r2="Fido")
    assert embedders == {HUB_EMBEDDER}
    assert "Rex" not in site.names(1).values()
    question = site.questions(site.made("review"))["P1 in yard"]
    assert question["data"]["candidates"][0]["value"] == "Rex"
    site.answer(question, choice="Rex")
    site.submit(1)
    assert {row["identity"]: row["sequences"] for row in site.export("mot", "identities.csv")[1]}["Rex"] == "hall yard"
    site.run("forget", "Rex")
    site.assert_no_trace_of_red("Rex")
    with pytest.raises(PacerError, match="no one person is known"):
        site.run("appearances", "Rex")
