import pytest

from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError


@pytest.mark.parametrize("typed", ["http://studio:8080/ls", " HTTP://studio:8080/ls/ ", "studio:8080/ls"])
def test_an_address_as_people_type_it(typed):
    assert Settings.from_environment({"LABEL_STUDIO_URL": typed}).label_studio_url == "http://studio:8080/ls"


def test_the_sdks_other_names_count_unless_the_usual_one_is_set(tmp_path):
    given = {
        "LABEL_STUDIO_HOST": "https://public",
        "LABEL_STUDIO_ACCESS_TOKEN": "abc",
        "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT": str(tmp_path),
    }
    settings = Settings.from_environment(given)
    assert (settings.label_studio_url, settings.api_key) == ("https://public", "abc")
    assert settings.local_files_root == tmp_path.resolve()
    assert (
        Settings.from_environment(given | {"LABEL_STUDIO_URL": "inside:8080"}).label_studio_url == "http://inside:8080"
    )


@pytest.mark.parametrize("typed", ["abc", "abc\n", "Token abc", "bearer abc"])
def test_a_token_as_people_paste_it(typed):
    settings = Settings.from_environment({"LABEL_STUDIO_API_KEY": typed})
    assert settings.api_key == "abc" and "abc" not in repr(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LABEL_STUDIO_URL", "ftp://studio"),
        ("LABEL_STUDIO_URL", "http://me:hush@studio"),
        ("PACER_URL", "http://pacer:port"),
        ("LABEL_STUDIO_API_KEY", "hush hush"),
        ("BASIC_AUTH_PASS", "hush"),
        ("PACER_OPEN_WAIT", "100"),
        ("PACER_CACHE_GB", "much"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_shown(name, value):
    with pytest.raises(PacerError, match=name) as caught:
        Settings.from_environment({name: value})
    assert "hush" not in str(caught.value)
