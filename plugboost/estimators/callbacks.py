"""scikit-learn's callbacks. Their API is experimental, so no other module touches it.

An estimator without callbacks calls none of it, and so fits whatever becomes of that API. To tell
whether it has any, this reads scikit-learn's own attribute: there is no public way, and searches
set it without calling ``set_callbacks``.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks

# Reports a finished round, given a function for the fitted attributes so far. True means stop.
Report = Callable[[Callable[[], dict[str, Any]]], bool]


class CallbackSupport(CallbackSupportMixin):
    """One fit as a task of `sklearn.callback`, with a subtask for each round."""

    n_estimators: int
    get_params: Callable[..., dict[str, Any]]

    def _callbacks(self) -> list[object]:
        return getattr(self, "_skl_callbacks", [])

    def _most_rounds(self) -> int | None:
        """None if that is not known before the fit."""
        return self.n_estimators

    def _with_callbacks(self, train: Callable[[Report], None], X: Any, y: Any, weight: Any) -> None:
        """Call `train` with the function that it should report each round to."""
        if self._callbacks():
            self._run_task(train, X, y, weight)
        else:
            train(lambda fitted: False)

    @with_callbacks
    def _run_task(self, train: Callable[[Report], None], X: Any, y: Any, weight: Any) -> None:
        context = self._init_callback_context(max_subtasks=self._most_rounds())
        # Callbacks hand the metadata on to scorers, so it may hold nothing but their arguments.
        metadata = None if weight is None else {"sample_weight": weight}
        given = {"estimator": self, "X": X, "y": y, "metadata": metadata}

        def report(fitted: Callable[[], dict[str, Any]]) -> bool:
            with self._parameters_kept():
                task = context.subcontext(task_name="round").call_on_fit_task_begin(**given)
                return task.call_on_fit_task_end(**given, reconstruction_attributes=fitted)

        with self._parameters_kept():
            context.call_on_fit_task_begin(**given)
        train(report)
        context.call_on_fit_task_end(**given, reconstruction_attributes={})

    @contextmanager
    def _parameters_kept(self) -> Iterator[None]:
        """Refuse a change that the fit would ignore. It reads only `learning_rate` each round."""
        before = self.get_params(deep=False)
        yield
        for name, value in before.items():
            now = getattr(self, name)
            if now is not value and name != "learning_rate" and repr(now) != repr(value):
                raise ValueError(
                    f"A callback changed {name} during the fit, where only learning_rate can "
                    "change. Stop the fit, set it, and go on with warm_start=True."
                )
