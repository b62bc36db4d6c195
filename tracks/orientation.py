"""The eight ways in which a display matrix turns and mirrors a stored picture."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from tracks.arrays import Picture

if TYPE_CHECKING:
    from av import VideoFrame


class Orientation(NamedTuple):
    turns: int = 0
    """Quarter turns anticlockwise."""
    mirrored: bool = False
    """Left for right, after turning."""

    @classmethod
    def of(cls, frame: "VideoFrame") -> Self:
        """The matrix takes the stored point (x, y) to (ax + cy, bx + dy). A negative determinant mirrors."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        mirrored = a * d < b * c
        return cls(round(np.arctan2(-b, -a if mirrored else a) / (np.pi / 2)) % 4, mirrored)

    def sides(self, size_wh: tuple[int, int]) -> tuple[int, int]:
        """The displayed size for a stored one, and the reverse."""
        return size_wh[::-1] if self.turns % 2 else size_wh

    def displayed(self, stored: Picture) -> Picture:
        turned = np.rot90(stored, self.turns)
        return np.ascontiguousarray(turned[:, ::-1] if self.mirrored else turned)
