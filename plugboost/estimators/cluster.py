"""What cannot be distributed, as far as that can be told without the data."""

import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING

from plugboost import registry
from plugboost.estimators.params import AdaptiveMix
from plugboost.learners.estimator import as_learner, learner_name
from plugboost.losses.contract import Loss, defines
from plugboost.objective.resolve import as_loss
from plugboost.table.schema import as_list

if TYPE_CHECKING:
    from plugboost.estimators.base import BaseBoosting


def obstacles(model: "BaseBoosting") -> Iterator[tuple[str, str]]:
    """Each thing that needs all rows in one process, and why."""
    spec = model.component("loss")
    loss = as_loss(spec)
    if getattr(loss, "scope", "row") != "row":
        yield f"The loss {registry.label('loss', spec)}", "a row's value depends on other rows"
    if isinstance(loss, Loss) and defines(loss, "baseline_hazard"):
        yield f"The loss {registry.label('loss', spec)}", "its baseline hazard needs all rows"
    mix = model.base_estimator
    for spec in mix.replacements.values() if isinstance(mix, AdaptiveMix) else as_list(mix):
        if "cluster" not in as_learner(spec).takes:
            yield f"The learner {learner_name(spec)}", "it needs all rows in one place"
    spec = model.line_searcher or getattr(loss, "tree_line_searcher", None)
    if spec and not getattr(registry.resolve("line searcher", spec), "on_cluster", False):
        name = registry.label("line searcher", spec)
        yield f"The line searcher {name}", "it reads rows, and a worker has only its own"
    init = model.init_estimator
    init = getattr(loss, "default_init_estimator", None) if init is None else init
    if init is not None:
        yield f"init_estimator {init!r}", "it would see one worker's rows"
    if model.interactions is not None:
        yield "interactions", "pairs and tables are made from all rows"
    if model.group is not None:
        yield f"group={model.group!r}", "a group's rows may lie on several workers"
    for name in ("validation", "cv"):
        splitter = getattr(model, name, None)
        if not isinstance(splitter, numbers.Real | None):
            what = f"The splitter {type(splitter).__name__} in {name}="
            yield what, "it would split each worker's rows apart; give a number or an eval_set"
    for callback in model._callbacks():
        yield f"The callback {type(callback).__name__}", "it would run on copies, on the workers"
