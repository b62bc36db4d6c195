"""The typed commands that need no pictures. Their answers are kept whole, with checksums."""

import pytest

from tests.assist.pressing import key

COMMANDS = [
    "linear",
    "trim 20 30",
    "split 31",
    "swap P2 31",
    "merge P3",
    "merge P2",
    "does Walking 12 20",
    "group P2 15 40",
    "occluded 25 40",
    "exclude 10 50",
    "help",
    "help split",
    "splot 3",
    "trim",
]


@pytest.mark.parametrize("typed", COMMANDS, ids=lambda typed: typed.replace(" ", "-"))
def test_typed(new_desk, golden, typed):
    desk = new_desk("behaviours")
    desk.draw("a", key(11, (0, 0, 10, 20)), key(21, (15, 5, 12, 20)), key(51, (45, 2, 9, 26), False), who="P1")
    desk.draw("b", key(11, (40, 5, 10, 20)), key(51, (0, 5, 10, 20), False), who="P2")
    desk.draw("c", key(54, (50, 2, 9, 26)), key(60, (56, 2, 9, 26), False), who="P3")
    golden({"status": desk.press("a", typed), "answer": desk.answer})
