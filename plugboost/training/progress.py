"""Who is told of each round: the progress bar, and scikit-learn's callbacks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self


class Callbacks:
    """One fit as a task of `sklearn.callback`, with a subtask for each round."""

    def __init__(self, estimator: Any, context: Any, X: Any, y: Any, sample_weight: Any) -> None:
        # Callbacks hand the metadata on to scorers, so it may hold nothing but their arguments.
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._given = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self._context = context

    def __enter__(self) -> Self:
        self._context.call_on_fit_task_begin(**self._given)
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        if error is None:
            self._context.call_on_fit_task_end(**self._given, reconstruction_attributes={})

    def round(self, fitted: Callable[[], dict[str, Any]]) -> bool:
        """Report a finished round, and say whether a callback wants the fit to stop."""
        task = self._context.subcontext(task_name="round").call_on_fit_task_begin(**self._given)
        return task.call_on_fit_task_end(**self._given, reconstruction_attributes=fitted)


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
