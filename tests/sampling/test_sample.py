from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from typer.testing import CliRunner

from benchmarks.sampling import APPENDIX, PAPERS_SIX, TABLE_8
from ml_backend.cli import app
from ml_backend.learning.sampling import ks_statistic, quantile_sample
from tracks.errors import PacerError

PACERS = "name,lighting,resolution,angle,occlusion,crowding,score,measured\n"
PAPERS = "Location,Occlusion,Lighting,Recording Angle,Resolution,#Crowded Videos,Score\n"


@pytest.fixture
def sample(table, tmp_path):
    def run(content, count=1):
        (tmp_path / "scores.csv").write_text(content)
        return [list(row.values()) for row in table("sample", tmp_path / "scores.csv", "--count", count)]

    return run


@given(st.lists(st.integers(0, 6) | st.integers(0, 99), min_size=1, max_size=9))
def test_no_other_choice_is_closer(values):
    scores = np.array(values, dtype=float)
    for count in range(1, len(scores) + 1):
        chosen = quantile_sample(scores, count)
        best = min(ks_statistic(np.array(some), scores) for some in combinations(values, count))
        assert len(set(chosen)) == count and ks_statistic(scores[chosen], scores) == pytest.approx(best)


@pytest.mark.parametrize("scores", [TABLE_8, APPENDIX])
def test_the_papers_choice_is_matched_and_its_critical_value_reproduced(scores, tmp_path):
    (tmp_path / "scores.csv").write_text("\n".join(map(str, ["score", *scores])))
    done = CliRunner().invoke(app, ["sample", str(tmp_path / "scores.csv"), "--count", "6"])
    chosen = list(map(int, done.stdout.split()[1:]))
    ours = ks_2samp(chosen, scores).statistic
    assert len(chosen) == 6 and ours <= ks_2samp(PAPERS_SIX, scores).statistic
    assert f"statistic {ours:.4f}; critical value 0.7202" in done.stderr


@pytest.mark.parametrize(
    "content",
    [
        "camera,score,resolution\na,9,720p\n-b,10.5,1080p\nc,11,4K",
        "Cameras\n\nCamera;SCORE;Resolution\na;9;720p\n;;\n-b;10,5;1080p\nc;11;4K\nMean;10,2;",
    ],
)
def test_whole_rows_come_back_and_stay_text(sample, content):
    ((name, score, other),) = sample(content)
    assert (name, score.replace(",", "."), other) == ("'-b", "10.5", "1080p")


@pytest.mark.parametrize(
    ("content", "score"),
    [
        (PACERS + "a,1,4,4,4,4,20,L4 R4 A4 O4 C4", "17"),
        (PACERS + "a,4,4,4,4,4,9,L4 R4 A4 O4 C4", "9"),
        (PACERS + "a,1,,4,4,4,,L4 R4 A4 O4 C4", "17"),
        ("name,angle,score,measured\na,1,20,L4 R4 A4 O4 C4", "17"),
        (PAPERS + "5,1,3,2,1,1,", "8"),
        (PAPERS.replace(",Score", "") + "5,1,3,2,1,1", "8"),
        (PAPERS + "1,1,1,1,1,1,0.2\n2,2,2,2,2,2,0.4\n3,3,3,3,3,3,0.6", "0.4"),
    ],
)
def test_what_a_person_corrected_counts(sample, content, score):
    assert score in sample(content)[0]


def test_a_corrected_condition_changes_the_choice(sample):
    rows = [
        f"{name},{n},{n},{n},{n},{n},{5 * n},L{n} R{n} A{n} O{n} C{n}\n"
        for name, n in zip("abc", (2, 3, 4), strict=True)
    ]
    assert sample(PACERS + "".join(rows))[0][0] == "b"
    assert sample(PACERS + "".join(rows).replace("c,4,4,4", "c,1,1,1"))[0][0] == "c"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PACERS + "a,1,4,4,4,4,9,L4 R4 A4 O4 C4", "line 2: the score is 9, and the five conditions add up to 17"),
        (PAPERS + "1,1,1,1,1,1,5\n5,5,3,2,1,1,8", "line 3: the score is 8, and the five conditions add up to 12"),
        (PACERS + "a,44,4,4,4,4,20,L4 R4 A4 O4 C4", "'44' in 'lighting' is not a grade"),
        ("name,score\na,1\nb,", "line 3: it has no score"),
        ("name,score\na,nan", "line 2: 'nan'"),
        ("name;score\na;1,234", "line 2: '1,234'"),
        ("name;score\na;1,5\nb;1.200", "line 3: '1.200'"),
        ("score,Score\n1,2", "could both be the score"),
        ("name,points\na,1", "needs a column `score`"),
        ("name,score\n", "no rows"),
    ],
)
def test_what_is_unclear_is_refused(sample, content, message):
    with pytest.raises(PacerError, match=message):
        sample(content)


@pytest.mark.parametrize("count", [0, 3])
def test_the_count_must_fit_the_table(sample, count):
    with pytest.raises(PacerError, match="from 1 to 2"):
        sample("score\n1\n2", count)
