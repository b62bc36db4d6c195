from label_configs.editing import with_behaviours, with_labels, with_span_labels
from label_configs.roles import read_roles

CONFIG = """<View>
  <!-- Ask before adding a class. -->
  <Labels name="kind" toName="film"><Label value="Car"/><Label value="Ignore" background="grey"/></Labels>
  <Video name="film" value="$video"/>
  <VideoRectangle name="box" toName="film"/>
</View>"""


def test_spans_get_their_tags_and_the_comments_stay():
    config = with_span_labels(with_behaviours(CONFIG, ["Walk", "Run"]), ["Member"])
    roles = read_roles(config)
    assert (roles.spans, roles.who) == ("span", "who")
    assert [label.value for label in roles.span_labels] == ["Walk", "Run", "Member"]
    assert [label.value for label in read_roles(with_behaviours(config, ["Sit"])).span_labels] == ["Sit", "Member"]
    assert "<!-- Ask before adding a class. -->" in config


def test_labels_are_replaced_letter_for_letter_and_ignore_stays():
    labels = ["two\nlines", "a\ttab", '<"$video">']
    config = with_labels(CONFIG, "kind", labels)
    assert [label.value for label in read_roles(config).labels] == [*labels, "Ignore"]
    assert 'background="grey"' in config
