"""Ten annotators press at once while a video is pre-labelled. Only the flow runs."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from tests.assist.pressing import Desk, key
from tests.clips import write_video
from tests.command import eventually

pytestmark = pytest.mark.slow

FRAMES, SIDE = 21, 100
"""A pixel is a percent."""
START = (40, 40, 20, 20)


def swing(path, farthest_xy):
    """The whole picture moves so far, and back."""
    pattern = cv2.resize(np.random.default_rng(0).integers(0, 256, (20, 20, 3), dtype=np.uint8), (SIDE, SIDE))
    shares = 1 - np.abs(np.linspace(-1, 1, FRAMES))
    write_video(path, [np.roll(pattern, np.round(share * farthest_xy).astype(int), (1, 0)) for share in shares])


def test_each_gets_the_track_of_their_own_video(alone, start, clip):
    server, folder = start(alone, open_wait=0), clip("slow.mp4").parent
    turns = np.arange(10) * 2 * np.pi / 10
    farthest = 20 * np.column_stack([np.cos(turns), np.sin(turns)])
    for number, each in enumerate(farthest):
        swing(folder / f"{number}.mp4", each)
    server.predict("slow.mp4", "slow.mp4", first_id=100)

    def work(number):
        """All send the same region, so only the pictures tell their answers apart."""
        moves = []
        for _ in range(3):
            desk = Desk(server.url, f"{number}.mp4", frames=FRAMES, task=number + 1)
            desk.draw("a", key(1, START), key(FRAMES, START, False))
            assert desk.press("a").startswith("Tracked") and server.call("/health").ok
            moves.append(desk.box("a", FRAMES // 2 + 1)[:2] - START[:2])
        return moves

    with ThreadPoolExecutor(10) as pool:
        moves = np.array(list(pool.map(work, range(10))))
    assert np.abs(moves - farthest[:, None]).max() < 4
    server.fake.release.set()
    eventually(lambda: len(server.fake.finished) == 2)
