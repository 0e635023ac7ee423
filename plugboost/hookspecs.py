"""The hooks of the entry-point group ``plugboost``. Each returns a dict of name to class."""

import pluggy

hookspec = pluggy.HookspecMarker("plugboost")
hookimpl = pluggy.HookimplMarker("plugboost")

HOOKS = {
    "loss": "plugboost_losses",
    "link": "plugboost_links",
    "learner": "plugboost_learners",
    "line searcher": "plugboost_line_searchers",
    "metric": "plugboost_metrics",
    "selector": "plugboost_selectors",
    "sampler": "plugboost_samplers",
    "remedy": "plugboost_remedies",
    "backend": "plugboost_backends",
    "step": "plugboost_steps",
    "adapter": "plugboost_adapters",
    "executor": "plugboost_executors",
    "converter": "plugboost_converters",
}


@hookspec
def plugboost_losses() -> None:
    """Subclasses of `Loss`."""


@hookspec
def plugboost_links() -> None:
    """Subclasses of `Link`, under the names that losses and model files know them by."""


@hookspec
def plugboost_learners() -> None:
    """Subclasses of `Learner`."""


@hookspec
def plugboost_line_searchers() -> None:
    """Subclasses of `LineSearcher`."""


@hookspec
def plugboost_metrics() -> None:
    """Subclasses of `Metric`."""


@hookspec
def plugboost_selectors() -> None:
    """Subclasses of `Selector`."""


@hookspec
def plugboost_samplers() -> None:
    """Subclasses of `Sampler`."""


@hookspec
def plugboost_remedies() -> None:
    """Subclasses of `remedies.Remedy`, which every fit asks about its loss."""


@hookspec
def plugboost_backends() -> None:
    """Libraries that `compare` can run against."""


@hookspec
def plugboost_steps() -> None:
    """Subclasses of `Step`, under the names that model files know them by."""


@hookspec
def plugboost_adapters() -> None:
    """Learners built from a foreign estimator, with a static ``claims(estimator) -> bool``."""


@hookspec
def plugboost_executors() -> None:
    """Classes that run an estimator on a kind of table, such as a distributed one.

    Each has the static methods ``claims(X) -> bool``, ``fit(model, X, y, eval_set,
    sample_weight)`` and ``apply(model, method_name, X)``. `eval_set` is None or a list of tuples.
    """


@hookspec
def plugboost_converters() -> None:
    """Classes that carry models from or to another library, under that library's name.

    Each has one or both of the static methods ``read(source) -> Model`` and ``write(model)``.
    """
