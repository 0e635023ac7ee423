"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, total: int, shown: bool) -> Iterator[Callable[[str, float], None]]:
    """Gives a function to call after each round, with a metric's name and value."""
    if not shown:
        yield lambda name, value: None
        return
    from tqdm.auto import tqdm

    def advance(name: str, value: float) -> None:
        bar.set_postfix_str(f"{name}={value:.5g}", refresh=False)
        bar.update()

    with tqdm(total=total, desc=title, unit="round") as bar:
        yield advance
