"""`compare`: read the contenders, make the folds, run every pair of the two."""

import reprlib
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier

from plugboost import Model, Team, check_number, registry
from plugboost.comparison.backend import Backend
from plugboost.comparison.boosters import library
from plugboost.comparison.contenders import Constant, Contender, OwnModel
from plugboost.comparison.folds import Problem, Split, few_rows, make_splits
from plugboost.comparison.library import Library
from plugboost.comparison.matching import match
from plugboost.comparison.measure import ContenderError, about_columns_unsaid, measure
from plugboost.comparison.result import Comparison
from plugboost.comparison.sklearn_contender import SklearnContender
from plugboost.comparison.verdicts import side
from plugboost.toolkit import (
    ImportedSchema,
    Input,
    ResolvedLoss,
    Schema,
    as_list,
    is_ordered,
    read_seed,
)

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
    tune: float | None = None,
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
        tune: Seconds that each rival gets in each fold, to tune itself on the training rows.
        random_state: The seed of the folds, and of every contender that has none.
        n_jobs: How many fits run at once. By default one, so that times are honest, unless
            `joblib.parallel_config` says otherwise.
        verbose: Show a progress bar.

    Returns:
        The result. A contender that fails is reported there; only if all fail is that an error.
    """
    if tune is not None:
        check_number("tune", tune, 0, above=True)
    seed = _read_seed(random_state)
    name, contenders = _read_contenders(model, against, seed)
    reference = contenders["plugboost"].model  # type: ignore[attr-defined]
    given = as_given = Input.read(X, y, sample_weight)
    if is_classifier(reference) and is_ordered(reference.component("loss")):
        y = _as_grades(given, contenders)
        given = as_given = Input.read(X, y, sample_weight)
    if getattr(reference, "class_weight", None) is not None:
        given = Input.read(X, y, reference.row_weights(y, sample_weight))
    problem = Problem.of(reference, given, as_given, groups, seed)
    schema, rows = problem.read(problem.table)
    schema.warn_of_ids(Team(1))
    _, first = next(_named(model))
    if isinstance(earlier := getattr(first, "schema_", None), ImportedSchema):
        earlier.warn_of_lost_categories(schema, Team(1))
    targets = rows.targets
    loss, classes = problem.resolve_loss(targets), problem.classes
    if metrics is None:
        metrics = reference.eval_metric or _usual_metrics(loss, targets.y)
    metrics = as_list(metrics)
    scorers = problem.scorers(metrics, loss, targets)
    splits = make_splits(cv, given, rows, problem)
    problem = replace(problem, in_order=all(train.max() < test.min() for train, test in splits))
    del rows  # Each fold reads its own.

    few = few_rows(targets, WARM_UP_ROWS)
    if classes is not None:
        few = np.union1d(few, np.unique(targets.strata, return_index=True)[1])
    heats = _Heats(problem, splits, few, metrics, n_jobs, verbose)
    everyone = {None: Constant()} | contenders
    first = heats.run({key: [each] * len(splits) for key, each in everyone.items()}, tune)
    constant = first.pop(None)
    errors = [[each for each in own if isinstance(each, ContenderError)] for own in first.values()]
    if all(errors):
        raise errors[0][0].kind(errors[0][0].message)
    result = Comparison.of(
        name,
        first,
        constant,
        loss.name + ("" if given is as_given else ", under the model's class weights"),
        {scorer.name: scorer.higher_is_better for scorer in scorers},
        [(len(train), len(test)) for train, test in splits],
        len(targets),
        Team(reference.n_jobs).n_threads,
        shared=joblib.effective_n_jobs(n_jobs) > 1,
        remarks=_remarks(contenders, schema),
    )
    beaten = {
        key: [measured.contender for measured in first[key]]
        for key, row in result.rows.items()
        if side(row) > 0 and contenders[key].learning_rate is not None
    }
    return result.with_second_chances(heats.run(beaten, is_retry=True))


@dataclass(frozen=True, eq=False)
class _Heats:
    """Runs contenders on the folds. For the attributes, see `measure`."""

    problem: Problem
    splits: list[Split]
    few: np.ndarray
    metrics: list[Any]
    n_jobs: int | None
    verbose: bool
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def run(
        self, by_fold: Mapping[Any, list[Contender]], tune: Any = None, is_retry: bool = False
    ) -> dict[Any, list[Any]]:
        """For each key, the outcome of each fold's contender."""
        # Fold by fold, so that a machine whose speed drifts slows all contenders alike.
        jobs = [
            joblib.delayed(measure)(
                own[fold], f"{self.token}{key!r}", self.problem, split, self.few, self.metrics,
                fold == 0, tune, is_retry,
            )
            for fold, split in enumerate(self.splits)
            for key, own in by_fold.items()
        ]  # fmt: skip
        if not jobs:
            return {}
        with about_columns_unsaid():  # Here too, since jobs on threads undo each other's filters.
            pool = joblib.Parallel(self.n_jobs, return_as="generator" if self.verbose else "list")
            outcomes = pool(jobs)
            if self.verbose:
                from tqdm.auto import tqdm

                title = "Second chances" if is_retry else "Comparing"
                outcomes = list(tqdm(outcomes, title, len(jobs), unit="fit", leave=False))
        return {key: outcomes[i :: len(by_fold)] for i, key in enumerate(by_fold)}


def _remarks(contenders: dict[str, Contender], schema: Schema) -> list[str]:
    """What holds for all backends."""
    if any(isinstance(each, Library) for each in contenders.values()) and schema.levels.any():
        return ["Each library splits categories by its own rules."]
    return []


def _as_grades(given: Input, contenders: dict[str, Contender]) -> Any:
    """Ordered labels as their positions, whose order all contenders agree on."""
    classes = given.classes(Team(1), ordered=True)
    if classes.dtype.kind not in "OUS" and (classes[1:] > classes[:-1]).all():
        return given.y_given
    places = {label: place for place, label in enumerate(classes)}
    for model in (each.model for each in contenders.values() if isinstance(each, OwnModel)):
        if isinstance(weights := model.class_weight, Mapping):
            model.class_weight = {places.get(label, label): w for label, w in weights.items()}
    grades = np.zeros(given.n_given, np.intp)
    grades[given.index] = given.labels.positions(classes)
    return grades


def _read_seed(state: Any) -> int:
    """A number stays itself, so that folds and rivals are those that it gives in scikit-learn."""
    drawn = read_seed(state)
    return int(state) % 2**31 if isinstance(state, int | np.integer) else drawn


def _named(specs: Any) -> Iterator[tuple[str | None, Any]]:
    if isinstance(specs, Mapping):
        yield from ((str(name), spec) for name, spec in specs.items())
    else:
        yield from ((None, spec) for spec in as_list(specs))


def _read_contenders(models: Any, against: Any, seed: int) -> tuple[str, dict[str, Contender]]:
    """The first model's name; and all contenders by name, but that one as "plugboost"."""
    own = list(_named(models))
    if not own or not isinstance(first := own[0][1], Model):
        raise TypeError(
            "compare takes a plugboost estimator first, since that sets the loss. Pipelines, "
            "searches and other estimators go in against=." + _advice(own and own[0][1])
        )
    if isinstance(against, Mapping) and any(isinstance(v, int | float) for v in against.values()):
        raise TypeError("A dict in against= names contenders." + _advice(against))
    contenders = {"plugboost": _read_contender(first, first, seed)[1]}
    for name, spec in [*own[1:], *_named(against)]:
        label, contender = _read_contender(spec, first, seed)
        name = name or label
        is_taken = name in contenders or name == own[0][0]
        contenders[f"{name} #{len(contenders) + 1}" if is_taken else name] = contender
    return own[0][0] or "plugboost", contenders


def _read_contender(spec: Any, first: Any, seed: int) -> tuple[str, Contender]:
    if isinstance(spec, str | Backend):
        backend = registry.build("backend", spec, Backend)
        try:
            backend.check()
        except ImportError as error:  # A missing library loses nobody else's result.
            return registry.label("backend", spec), _Missing(error)
        return registry.label("backend", spec), Library(backend, match(first))
    if isinstance(spec, type) or not (hasattr(spec, "fit") and hasattr(spec, "get_params")):
        raise TypeError(
            f"A contender is a backend's name or an estimator, not {reprlib.repr(spec)}."
            + _advice(spec)
        )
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


def _advice(spec: object) -> str:
    """For those who bring another library's model or its parameters."""
    if not isinstance(spec, Mapping) and library(spec) not in ("lightgbm", "xgboost"):
        return ""
    name = "xgboost" if library(spec) == "xgboost" else "lightgbm"
    return (
        " To compare at the settings of a library's model or parameters, write "
        f"compare(from_{name}(theirs), X, y, against={name!r}). Each fold trains both afresh."
    )


class _Missing(Contender):
    def __init__(self, error: ImportError) -> None:
        self.error = error

    def fit(self, fold: Any) -> Any:
        raise self.error


def _usual_metrics(loss: ResolvedLoss, y: np.ndarray) -> list[str]:
    if loss.n_classes:
        return ["plugboost:accuracy"]
    if loss.traits.default_metric is not None:
        return [loss.traits.default_metric]
    if loss.traits.scope == "group":
        return ["plugboost:ndcg(k=10)"] if loss.name.startswith("lambdarank") else []
    with np.errstate(all="ignore"):
        is_single = loss.link.predictions(np.ones((1, loss.n_outputs))).size == 1
    return ["plugboost:rmse"] if y.ndim == 1 and is_single else []
