"""What cannot be distributed, as far as that can be told without the data."""

import numbers
from collections.abc import Iterator
from typing import Any

import plugboost as pb


def check(model: Any) -> None:
    """Refuse, by name, the first thing that needs all rows in one process."""
    for what, reason in _obstacles(model):
        raise ValueError(f"{what} cannot be used on a cluster: {reason}.")


def _obstacles(model: Any) -> Iterator[tuple[str, str]]:
    spec = model.component("loss")
    loss = pb.registry.resolve("loss", spec)
    if getattr(loss, "scope", "row") != "row":
        yield f"The loss {pb.registry.label('loss', spec)}", "a row's value depends on other rows"
    learners = model.base_estimator
    for spec in (
        learners if isinstance(learners, list | tuple) else [learners] * (learners is not None)
    ):
        if "cluster" not in getattr(pb.registry.resolve("learner", spec), "takes", ()):
            name = pb.registry.label("learner", spec)
            yield f"The learner {name}", "it needs all rows in one place, unlike tree and linear"
    spec = model.line_searcher or getattr(loss, "tree_line_searcher", None)
    if spec and not getattr(pb.registry.resolve("line searcher", spec), "on_cluster", False):
        name = pb.registry.label("line searcher", spec)
        yield f"The line searcher {name}", "it reads rows, and a worker has only its own"
    if model.init_estimator is not None:
        yield f"init_estimator {model.init_estimator!r}", "it would see one worker's rows"
    if model.group is not None:
        yield f"group={model.group!r}", "a group's rows may lie on several workers"
    for name in ("validation", "cv"):
        splitter = getattr(model, name, None)
        if not isinstance(splitter, numbers.Real | None):
            what = f"The splitter {type(splitter).__name__} in {name}="
            yield what, "it would split each worker's rows apart; give a number or an eval_set"
    for callback in getattr(model, "_skl_callbacks", ()):
        yield f"The callback {type(callback).__name__}", "it would run on copies, on the workers"
