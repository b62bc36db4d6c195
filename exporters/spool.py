"""Sequences whose items are made when asked for, so that a writer can pass over a whole project several times."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Lazy(Sequence[T]):
    length: int
    make: Callable[[int], T]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[T]:
        return map(self.make, range(self.length))

    def __getitem__(self, place: Any) -> Any:
        return self.make(range(self.length)[place])


def spooled(items: Iterable[T], file: IO[bytes]) -> Lazy[T]:
    """Kept in a nameless file that the caller holds open."""
    starts = []
    for item in items:
        starts.append(file.tell())
        pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)

    def load(place: int) -> T:
        file.seek(starts[place])
        return pickle.load(file)

    return Lazy(len(starts), load)
