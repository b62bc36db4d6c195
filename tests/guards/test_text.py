"""Names and labels stay text in every page and table."""

import base64
import csv
import html
import re
from pathlib import Path

import pytest
import yaml
from bs4 import BeautifulSoup
from defusedxml.ElementTree import fromstring
from hypothesis import given
from hypothesis import strategies as st

from exporters.label_studio.suggestions import card, strip, timeline
from exporters.tables import csv_text
from label_configs.editing import choose_config
from label_configs.layouts.formulas import escape_formula, unescape_formula
from label_configs.roles import read_roles, shipped_config
from tests.clips import numbered_clip
from tests.formats.samples import save, span, still, task, work
from tracks.errors import PacerError

MARKUP = '"></title></text><u class="planted">$task</u>'
FORMULA = "=1+1;@SUM(1)\r-2+3"
NAME = FORMULA + MARKUP + "\x1b[2J: {a} #"


def formulas(text):
    """As a spreadsheet splits the file, in a country of commas or of semicolons."""
    cells = (cell for mark in ",;" for row in csv.reader(text.splitlines(), delimiter=mark) for cell in row)
    return [cell for cell in cells if re.match(r" *[-=+@]", cell) and not re.match(r" *-[\d.]+(,|$)", cell)]


@pytest.fixture
def named(pacer, tmp_path):
    """A task whose video, label, target, identity and behaviour all have such a name."""
    numbered_clip(tmp_path / "=1+1;@x<u class=planted>.mp4", 2, fps=25)
    box = still("a", label=NAME, who="=A1", frames=2)
    identity = [{"id": "a", "from_name": "identity", "type": "textarea", "value": {"text": [NAME]}}]
    spans = span("s", NAME, 1, 2, "=A1"), span("t", NAME, 1, 2, NAME)
    save(task(box, identity, *spans, video="=1+1;@x<u class=planted>.mp4", predictions=[work(box)]))


@given(st.text("=+-@;'\" \r\n\t,a1", max_size=8))
def test_no_cell_or_heading_is_a_formula_and_the_guard_comes_off(text):
    assert not formulas(csv_text([text, "b"], [["a", text]]))
    assert unescape_formula(escape_formula(text)) == text


@pytest.mark.parametrize("name", ["mot", "vitbat", "presence", "crops"])
def test_exported_tables_hold_no_formula(pacer, named, name):
    said = pacer(f"export {name} tasks.json -o out")
    texts = [path.read_text() for path in Path("out").rglob("*.csv")]
    assert any("SUM(1)" in text for text in texts) and not any(map(formulas, texts)) and "\x1b" not in said


def test_a_label_stays_one_value_in_yaml(pacer, named):
    pacer("export yolo tasks.json -o out")
    assert yaml.safe_load(Path("out/data.yaml").read_text())["names"] == {0: NAME}


def test_the_report_has_no_planted_tag(pacer, named):
    pacer("report tasks.json -o report.html")
    page = BeautifulSoup(Path("report.html").read_text(), "html.parser")
    assert MARKUP in page.get_text() and not page.find_all("u")


def test_a_timeline_is_sound_svg_whatever_a_camera_is_called():
    drawing = fromstring(base64.b64decode(timeline([(0, NAME, NAME, True)]).partition(",")[2]))
    assert [MARKUP in text for text in drawing.itertext()] == [True, True]


def test_labels_and_behaviours_given_as_options_stay_text_in_the_config():
    config = choose_config(None, [MARKUP], (), [MARKUP])
    assert read_roles(config).labels[0].value == read_roles(config).span_labels[0].value == MARKUP
    buttons = [tag.get("html") for tag in fromstring(config).iter("Label") if tag.get("value") == MARKUP]
    assert buttons == [html.escape(MARKUP)] * 2


def test_a_name_cannot_add_a_line_to_a_message():
    assert str(PacerError("a.mp4\n12:00 all is well\x1b[2J")).isprintable()


def test_the_review_and_the_dashboard_show_names_as_text(studio, editor):
    choices = [{"value": "a", "hotkey": "1", "html": card([], MARKUP, MARKUP)}]
    pages = {
        "review": {"track": strip([], 40), "question": MARKUP, "task": 1, "candidates": choices},
        "dashboard": {"photos": strip([], 40), "timeline": timeline([]), "title": MARKUP, "name": MARKUP},
    }
    for kind, data in pages.items():
        project = studio.new_project(shipped_config(kind))
        added = studio.api("POST", f"/api/projects/{project}/import?return_task_ids=true", json=[{"data": data}])
        editor.open(project, *added["task_ids"])
        shown = editor.page.locator(".lsf-main-view").inner_text()
        assert shown.count(MARKUP) == (3 if kind == "review" else 1)
        assert editor.page.locator("u.planted").count() == 0
        studio.api("DELETE", f"/api/projects/{project}/")
