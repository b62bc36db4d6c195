import numpy as np
import pytest

from ml_backend.identity.lineage import Tube, match_tubes


def tube(first, last, left=0.0):
    frames = np.arange(first, last + 1)
    return Tube(frames, np.tile([left, 0.2, left + 0.1, 0.6], (len(frames), 1)))


@pytest.mark.parametrize(
    ("new", "old", "links"),
    [
        ([], {"a": tube(0, 9)}, []),
        ([tube(0, 9)], {}, [[]]),
        ([tube(0, 9, 0.02)], {"a": tube(0, 9)}, [["a"]]),
        ([tube(0, 9, 0.5), tube(10, 19)], {"a": tube(0, 9)}, [[], []]),
        ([tube(0, 1), tube(2, 9)], {"a": tube(0, 9)}, [["a"], ["a"]]),
        ([tube(0, 9)], {"a": tube(0, 1), "b": tube(2, 9)}, [["b", "a"]]),
        ([tube(7, 19)], {"a": tube(0, 9)}, [[]]),
        ([tube(0, 9, 0.03), tube(0, 9)], {"a": tube(0, 9), "b": tube(0, 9, 0.03)}, [["b"], ["a"]]),
    ],
    ids=["gone", "new", "restyled", "elsewhere", "cut", "joined", "touching", "alongside"],
)
def test_a_tube_passes_to_the_tracks_that_lie_on_it(new, old, links):
    assert match_tubes(new, {key: Tube.from_bytes(one.to_bytes()) for key, one in old.items()}) == links
