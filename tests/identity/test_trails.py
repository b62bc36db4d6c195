import numpy as np
import pytest

from ml_backend.identity.trails import Trail, overlapping


def trail(first, last, left=0.0):
    frames = np.arange(first, last + 1)
    return Trail(frames, np.tile([left, 0.2, left + 0.1, 0.6], (len(frames), 1)))


@pytest.mark.parametrize(
    ("new", "old", "links"),
    [
        ([], {"a": trail(0, 9)}, []),
        ([trail(0, 9)], {}, [[]]),
        ([trail(0, 9, 0.02)], {"a": trail(0, 9)}, [["a"]]),
        ([trail(0, 9, 0.5), trail(10, 19)], {"a": trail(0, 9)}, [[], []]),
        ([trail(0, 1), trail(2, 9)], {"a": trail(0, 9)}, [["a"], ["a"]]),
        ([trail(0, 9)], {"a": trail(0, 1), "b": trail(2, 9)}, [["b", "a"]]),
        ([trail(7, 19)], {"a": trail(0, 9)}, [[]]),
        ([trail(0, 9, 0.03), trail(0, 9)], {"a": trail(0, 9), "b": trail(0, 9, 0.03)}, [["b"], ["a"]]),
    ],
    ids=["gone", "new", "restyled", "elsewhere", "cut", "joined", "touching", "alongside"],
)
def test_a_trail_passes_to_the_tracks_that_lie_on_it(new, old, links):
    assert overlapping(new, {key: Trail.from_bytes(one.to_bytes()) for key, one in old.items()}) == links
