import pytest

from tests.golden.comparing import Golden

OUTPUT = {"frame": 3, "x": 1.5, "score": 0.9, "rows": ["1,2,10.25"], "id": "0123456789"}


@pytest.mark.parametrize(
    "change", [{"frame": 4}, {"x": 2.6}, {"score": 0.8}, {"rows": ["1,3,10.25"]}, {"rows": []}, {"id": "a"}, {"y": 0}]
)
def test_only_small_changes_of_fractions_and_random_ids_pass(tmp_path, change):
    Golden(tmp_path / "file.json", renew=True)(OUTPUT)
    golden = Golden(tmp_path / "file.json", renew=False)
    golden(OUTPUT | {"x": 2, "rows": ["1,2,10.3"], "id": "abcdef0123"}, 1)
    with pytest.raises(AssertionError, match="expected"):
        golden(OUTPUT | change, 1)
