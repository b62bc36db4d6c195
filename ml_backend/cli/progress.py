"""The commands' progress bars."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def bars(counting: str = "", **options: Any) -> Iterator[Callable[..., None]]:
    """A function that takes a title and the share done or, if it is `counting` things, those done and those in all.

    A bar appears with the first call, and ends at a new title. `options` are tqdm's.
    """
    from tqdm import tqdm

    count = f"{{n:.1f}}/{{total}} {counting} " if counting else ""
    layout = "{desc}: {percentage:3.0f}%|{bar}| " + count + "[{elapsed}<{remaining}]"
    bar: tqdm | None = None
    with ExitStack() as current:

        def show(title: str, done: float, total: int = 1) -> None:
            nonlocal bar
            if bar is None or bar.desc != title:
                current.close()
                bar = current.enter_context(tqdm(desc=title, total=total, bar_format=layout, miniters=0, **options))
            bar.total = total
            bar.update(min(done, total) - bar.n)

        yield show
