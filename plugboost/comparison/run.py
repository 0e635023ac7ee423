"""`compare`: read the contenders, make the folds, run every pair of the two."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier

from plugboost import Model, Team, registry
from plugboost.comparison.backend import Backend
from plugboost.comparison.contenders import Contender, Library, OwnModel
from plugboost.comparison.folds import Problem, few_rows, group_order, make_splits
from plugboost.comparison.matching import match
from plugboost.comparison.measure import ContenderError, about_columns_unsaid, measure
from plugboost.comparison.result import Comparison
from plugboost.comparison.sklearn_contender import SklearnContender
from plugboost.toolkit import Input, ResolvedLoss, as_list, read_metrics, read_seed

WARM_UP_ROWS = 600


def compare(
    model: Any,
    X: Any,
    y: ArrayLike,
    against: Any = ("lightgbm", "xgboost"),
    cv: Any = 5,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    metrics: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate a model and its rivals on the same folds, and score all on the model's loss.

    Args:
        model: A plugboost estimator, or a list or dict of them. The first sets the loss, the
            columns' roles, the threads and the settings to match. None of them is changed.
        X: The table, as for ``fit``.
        y: The target.
        against: Backends by name, such as ``"lightgbm(max_leaves=63)"``, and scikit-learn
            estimators: in a list, or in a dict that names them.
        cv: A number of shuffled folds, stratified for a classifier and keeping groups whole;
            or a scikit-learn splitter; or a list of ``(train, test)`` positions.
        sample_weight: Weights for fitting and for scoring.
        groups: Ids that no fold may split, if they are not the model's ``group`` column.
        metrics: What to report beside the loss, in any form that ``eval_metric`` takes. By
            default the model's ``eval_metric``, or the usual one for the task.
        random_state: The seed of the folds, and of every contender that has none.
        n_jobs: How many fits run at once. By default one, so that times are honest, unless
            `joblib.parallel_config` says otherwise.
        verbose: Show a progress bar.

    Returns:
        The result. A contender that fails is reported there; only if all fail is that an error.
    """
    seed = _read_seed(random_state)
    contenders = _read_contenders(model, against, seed)
    reference = contenders["plugboost"].model  # type: ignore[attr-defined]
    given = Input.read(X, y, sample_weight)
    problem = Problem.of(reference, given)
    schema, rows = problem.read(problem.table)
    schema.warn_of_ids(Team(1))
    targets = rows.targets
    loss, classes = problem.resolve_loss(targets), problem.classes
    if metrics is None:
        metrics = reference.eval_metric or _usual_metrics(loss, targets.y)
    metrics = as_list(metrics)
    scorers = read_metrics(metrics, loss, targets[group_order(targets)], classes)
    splits = make_splits(cv, X, given, rows, classes, groups, seed)
    del rows  # Each fold reads its own.

    few = few_rows(targets, WARM_UP_ROWS)
    if classes is not None:
        few = np.union1d(few, np.unique(targets.y, return_index=True)[1])
    token = uuid.uuid4().hex
    # Fold by fold, so that a machine whose speed drifts slows all contenders alike.
    pairs = [(name, fold) for fold in range(len(splits)) for name in contenders]
    jobs = (
        joblib.delayed(measure)(
            contenders[name], token + name, problem, splits[fold], few, metrics, fold == 0
        )
        for name, fold in pairs
    )
    with about_columns_unsaid():  # Here too, since jobs on threads undo each other's filters.
        outcomes = joblib.Parallel(n_jobs, return_as="generator" if verbose else "list")(jobs)
        if verbose:
            from tqdm.auto import tqdm

            outcomes = list(tqdm(outcomes, "Comparing", len(pairs), unit="fit", leave=False))
    measurements = {name: outcomes[i :: len(contenders)] for i, name in enumerate(contenders)}
    errors = [
        [measured for measured in own if isinstance(measured, ContenderError)]
        for own in measurements.values()
    ]
    if all(errors):
        raise errors[0][0].kind(errors[0][0].message)
    return Comparison.of(
        measurements,
        loss.name,
        {scorer.name: scorer.higher_is_better for scorer in scorers},
        [(len(train), len(test)) for train, test in splits],
        len(targets),
        Team(reference.n_jobs).n_threads,
        shared=joblib.effective_n_jobs(n_jobs) > 1,
    )


def _read_seed(state: Any) -> int:
    """A number stays itself, so that folds and rivals are those that it gives in scikit-learn."""
    drawn = read_seed(state)
    return int(state) % 2**31 if isinstance(state, int | np.integer) else drawn


def _named(specs: Any) -> Iterator[tuple[str | None, Any]]:
    if isinstance(specs, Mapping):
        yield from ((str(name), spec) for name, spec in specs.items())
    else:
        yield from ((None, spec) for spec in as_list(specs))


def _read_contenders(models: Any, against: Any, seed: int) -> dict[str, Contender]:
    own = list(_named(models))
    if not own or not isinstance(first := own[0][1], Model):
        raise TypeError(
            "compare takes a plugboost estimator first, since that sets the loss. Pipelines, "
            "searches and other estimators go in against=."
        )
    contenders: dict[str, Contender] = {}
    for name, spec in [(None, first), *own[1:], *_named(against)]:
        label, contender = _read_contender(spec, first, seed)
        name = name or label
        contenders[f"{name} #{len(contenders) + 1}" if name in contenders else name] = contender
    return contenders


def _read_contender(spec: Any, first: Any, seed: int) -> tuple[str, Contender]:
    if isinstance(spec, str | Backend):
        backend = registry.build("backend", spec, Backend)
        try:
            backend.check()
        except ImportError as error:  # A missing library loses nobody else's result.
            return registry.label("backend", spec), _Missing(error)
        return registry.label("backend", spec), Library(backend, match(first))
    if isinstance(spec, type) or not (hasattr(spec, "fit") and hasattr(spec, "get_params")):
        raise TypeError(f"A contender is a backend's name or an estimator, not {spec!r}.")
    if not isinstance(spec, Model):
        return type(spec).__name__, SklearnContender(spec)
    if is_classifier(spec) != is_classifier(first):
        raise TypeError("compare cannot set a classifier against a regressor.")
    model: Any = clone(spec)
    model.random_state = _read_seed(seed if model.random_state is None else model.random_state)
    model.n_jobs = first.n_jobs if model.n_jobs is None else model.n_jobs
    model.verbose = False
    losses = [registry.resolve("loss", each.component("loss")) for each in (spec, first)]
    return "plugboost", OwnModel(model, same_loss=repr(losses[0]) == repr(losses[1]))


class _Missing(Contender):
    def __init__(self, error: ImportError) -> None:
        self.error = error

    def fit(self, fold: Any) -> Any:
        raise self.error


def _usual_metrics(loss: ResolvedLoss, y: np.ndarray) -> list[str]:
    if loss.n_classes:
        return ["plugboost:accuracy"]
    if loss.traits.scope == "group":
        return ["plugboost:ndcg(k=10)"] if loss.name.startswith("lambdarank") else []
    return ["plugboost:rmse"] if y.ndim == 1 and loss.n_outputs == 1 else []
