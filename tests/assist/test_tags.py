"""Adding the assistance tags to other configs."""

import re
from dataclasses import replace

import pytest

from label_configs.editing import lacking, with_assistance
from label_configs.roles import read_roles, shipped_config

OWN = """<View><!-- ours -->
  <Labels name="action" toName="clip"><Label value="Car &amp; van" hotkey="t"/></Labels>
  <Video name="clip" value="$url" framerate="12.5"/><VideoRectangle name="cars" toName="clip"/>
  <TimelineLabels name="events" toName="clip"><Label value="Parked"/></TimelineLabels>
</View>"""


def test_a_config_keeps_its_names_rate_and_comments():
    assisted = with_assistance(OWN)
    before, after = read_roles(OWN), read_roles(assisted)
    added = {"action": "pacer_action", "action_labels": ("Track",), "command": "cmd", "who": "who"}
    added |= {"status": "status", "status_target": "note", "span_labels": after.span_labels}
    assert after == replace(before, **added)
    assert [label.value for label in after.span_labels] == ["Parked", "Check"]
    assert "<!-- ours -->" in assisted
    assert 'hotkey="shift+t"' in assisted
    assert (len(lacking(OWN)), lacking(assisted)) == (5, [])
    assert with_assistance(assisted) == assisted


def test_each_video_gets_its_own_key_and_fields():
    second = '<Video name="side" value="$side"/><VideoRectangle name="more" toName="side"/></View>'
    assisted = with_assistance(OWN.replace("</View>", second))
    views = read_roles(assisted).views
    assert [(view.action, view.command, view.who, view.status, view.has_checks) for view in views] == [
        ("pacer_action", "cmd", "who", "status", True),
        ("action_side", "cmd_side", "who_side", "status", True),
    ]
    assert re.findall('hotkey="(.*?)"', assisted) == ["t", "shift+t", "alt+t"]
    assert (lacking(assisted), assisted.count("<Style>"), assisted.count('name="status"')) == ([], 1, 1)


def test_a_name_that_is_taken_stays_its_owners():
    config = OWN.replace('name="events"', 'name="status"')
    assert lacking(with_assistance(config)) == ["the status line"]


def test_an_image_config_gets_the_click_tools():
    config = '<View><Image name="i" value="$i"/><RectangleLabels name="r" toName="i"/></View>'
    assert lacking(config) == ["the click tools"]
    assert '<KeyPointLabels name="click" toName="i"' in with_assistance(config)


@pytest.mark.parametrize("name", ["video", "image"])
def test_the_shipped_configs_lack_nothing(name):
    assert lacking(shipped_config(name)) == []
