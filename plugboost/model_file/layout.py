"""What a model file says about a model. Its names are the format's, never those of classes."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from plugboost import cv, estimators
from plugboost.base.component import keywords
from plugboost.ensemble import Ensemble, TableTerm, Term
from plugboost.estimators.baseline import is_baseline
from plugboost.initial.fitting import Guess
from plugboost.learners.step import Shared
from plugboost.model_file.calibration import read_calibration, write_calibration
from plugboost.model_file.links import MissingLink, link_text, read_layout, read_link, write_layout
from plugboost.model_file.parameters import NotSaved, as_text, read_parameter, write_parameter
from plugboost.model_file.record import Record
from plugboost.model_file.step_kinds import read_step, write_step
from plugboost.model_file.values import Reader
from plugboost.schemas.abridged import AbridgedColumn, needed_levels, placeholder
from plugboost.schemas.imported import Dialect, ImportedSchema
from plugboost.table.column import Column
from plugboost.table.original import CONVERTERS, Pick
from plugboost.table.schema import Schema
from plugboost.table.view import EVERYTHING, MISSING, VALUE, View

ESTIMATORS: dict[str, type] = {
    "regressor": estimators.BoostingRegressor,
    "classifier": estimators.BoostingClassifier,
    "ranker": estimators.BoostingRanker,
    "regressor_cv": cv.BoostingRegressorCV,
    "classifier_cv": cv.BoostingClassifierCV,
}
COLUMN_KINDS = ("number", "category", "datetime", "zoned datetime", "duration", "empty")
MAX_LABEL_CELLS = 2**24


def describe(model: Any) -> dict[str, Any]:
    """The manifest's ``model``."""
    kinds = [kind for kind, cls in ESTIMATORS.items() if isinstance(model, cls)]
    if not kinds:
        raise TypeError(f"Cannot save a {type(model).__name__}: it is no plugboost estimator.")
    schema, calibration = model.schema_, model._calibration
    needed = needed_levels(schema, model.ensemble_, calibration.columns if calibration else ())
    return {
        "estimator": kinds[0],
        "parameters": {k: write_parameter(v) for k, v in model.get_params(deep=False).items()},
        "loss": model.loss_ if isinstance(model.loss_, str) else as_text(model.loss_),
        "schema": {
            "columns": [
                {"name": c.name, "kind": c.kind, "levels": levels, "origin": c.origin, "ids": c.ids}
                for c, levels in zip(schema.columns, needed, strict=True)
            ],
            "named": schema.named,
            "offset": list(schema.offset),
            "extra": [[name, position] for name, position in schema.extra.items()],
            "group": schema.group,
            "unnamed": schema.unnamed,
            "dialect": asdict(schema.dialect) if isinstance(schema, ImportedSchema) else None,
        },
        "link": link_text(model.link_, len(model.ensemble_.start)),
        "layout": write_layout(model.link_),
        "multilabel": model.multilabel_,
        "baseline_hazard": model.baseline_hazard_,
        "classes": _write_labels(model.classes_) if is_classifier(model) else None,
        "ensemble": _write_ensemble(model.ensemble_),
        "background": model.background_,
        "calibration": write_calibration(calibration, _write_ensemble),
        "learners": model.learners_,
        "n_rounds": model.n_rounds_,
        "n_folds": getattr(model, "n_folds_", None),
        "seed": getattr(model, "_last_seed", None),
        "balance": model._balance,
        "monotone": model.monotone_,
        "groups": None if model.groups_ is None else [list(group) for group in model.groups_],
        "centring": model.centring_,
        "metadata": model.metadata_,
        "history": [[name, curve] for name, curve in model.history_.items()],
    }


def rebuild(reader: Reader) -> Any:
    """The fitted estimator, every piece of it checked against the others."""
    record = Record(reader.model, reader)
    cls = ESTIMATORS[record.get("estimator", str)]
    given, known = record.get("parameters", dict), keywords(cls)
    model = cls(**{name: read_parameter(value) for name, value in given.items() if name in known})
    model.loss_ = record.get("loss", str) if record.has("loss") else None
    model.schema_ = schema = _read_schema(record.record("schema"))
    model.link_ = link = read_link(record.get("link", str))

    n_outputs = len(record.record("ensemble").array("start", np.float64, (None,)))
    record.check(n_outputs and link.n_outputs in (None, n_outputs), "the link has other outputs")
    record.check(len(schema.offset) in (0, 1, n_outputs), "offsets and outputs do not match")
    record = replace(record, levels=schema.levels, n_outputs=n_outputs)
    if record.has("layout"):
        model.link_ = link = read_layout(link, record.record("layout"))
    model.baseline_hazard_ = None
    if record.has("baseline_hazard"):
        model.baseline_hazard_ = record.array("baseline_hazard", np.float64, (2, None))
        record.check(is_baseline(model.baseline_hazard_), "the baseline hazard falls")
    model.ensemble_ = _read_ensemble(record.record("ensemble"), len(schema.columns))
    if is_classifier(model):
        model.classes_ = _read_labels(record.record("classes"))
        model.multilabel_ = record.has("multilabel") and record.get("multilabel", bool)
        record.check(_labels_fit(model, n_outputs), "labels and outputs differ")
    if record.has("background"):
        shape = (None, record.n_columns)
        model.background_ = record.array("background", np.float64, shape, finite=False)
        record.check(0 < len(model.background_) <= 1024, "the background has no rows, or too many")
    if record.has("calibration"):
        model._calibration = read_calibration(record.record("calibration"), model, _read_ensemble)

    _read_training(model, record)
    if model.init_estimator == NotSaved(FrozenEstimator.__name__):  # Its model is in the step.
        for step in (term.step for term in (*model.ensemble_.init, *model.ensemble_.table_init)):
            if isinstance(step, Guess):
                model.init_estimator = FrozenEstimator(step.estimator)
    return model


@np.errstate(all="ignore")
def _labels_fit(model: Any, n_outputs: int) -> bool:
    link, shape = model.link_, model.classes_.shape
    if isinstance(link, MissingLink):
        return len(shape) == 1
    if link.is_log_odds or model.multilabel_:
        return shape == (max(n_outputs, 2),)
    start = model.ensemble_.start[None]
    return link.gives_probabilities and link.class_probabilities(start).shape[1:] == shape


def _read_training(model: Any, record: Record) -> None:
    """What is known of the fit: for curves and importances, and for a warm start."""
    model.learners_ = record.list_of("learners", str)
    record.check(len(model.learners_) == len(model.ensemble_.rounds), "a round has no learner")
    model.n_rounds_ = record.get("n_rounds", int)
    model.history_ = history = dict(record.list_of("history", list))
    record.check(history.keys() >= {"round", "learner", "train_loss"}, "the history lacks a curve")
    for name, curve in history.items():
        kinds = {str, type(None)} if name == "learner" else {int, float}
        fits = type(name) is str and type(curve) is list and {*map(type, curve)} <= kinds
        record.check(fits and 0 < len(curve) == len(history["round"]), "a curve is malformed")
    model.monotone_ = record.array("monotone", np.int8, (record.n_columns,))
    model.groups_ = model.centring_ = None
    if record.has("groups"):
        model.groups_ = groups = [tuple(group) for group in record.list_of("groups", list)]
        features = range(record.n_columns)
        record.check(all(type(f) is int and f in features for g in groups for f in g), "no feature")
        record.check(all([*g] == sorted({*g}) and g[1:] for g in groups), "a group is malformed")
    if record.has("centring"):
        model.centring_ = record.array("centring", np.float64, (None,))
    model.metadata_ = record.get("metadata", dict) if record.has("metadata") else None
    balance = record.has("balance")
    model._balance = record.array("balance", np.float64, (record.n_outputs,)) if balance else None
    if record.has("n_folds"):
        model.n_folds_ = record.get("n_folds", int)
    if record.has("seed"):
        model._last_seed = record.get("seed", int)


def _read_column(record: Record) -> Column:
    kind, origin = record.get("kind", str), record.get("origin", int)
    record.check(kind in COLUMN_KINDS and abs(origin) <= 2**64, "a column is of no kind")
    given = record.get("levels", list)
    record.check({*map(type, given)} <= {str, type(None)}, "a level is not text")
    record.check(bool(given) == (kind == "category"), "only categories have levels")
    levels = tuple(placeholder(code) if name is None else name for code, name in enumerate(given))
    cls = AbridgedColumn if None in given else Column
    return cls(
        record.get("name", str), kind, levels, origin, record.has("ids") and record.get("ids", bool)
    )


def _read_schema(record: Record) -> Schema:
    columns = [_read_column(each) for each in record.records("columns")]
    record.check(len({column.name for column in columns}) == len(columns), "names are repeated")
    offset = record.list_of("offset", int)
    extra: dict[Any, Any] = dict(record.list_of("extra", list))
    group = record.get("group", int) if record.has("group") else None
    special = {*offset, *extra.values(), *([] if group is None else [group])}
    record.check(all(type(p) is int and 0 <= p < len(columns) for p in special), "no such column")
    features = [position for position in range(len(columns)) if position not in special]
    record.check(len(features), "there are no features")
    unnamed = record.list_of("unnamed", str) if record.has("unnamed") else None
    layout = columns, record.get("named", bool), features, offset, extra, group, unnamed
    if not record.has("dialect"):
        return Schema(*layout)
    return ImportedSchema(*layout, _read_dialect(record.record("dialect"), Schema(*layout)))


def _read_dialect(record: Record, schema: Schema) -> Dialect:
    coded, categories = record.list_of("coded", int), record.list_of("categories", list)
    for feature in coded:
        record.check(0 <= feature < len(schema.levels) and schema.levels[feature], "no such codes")
    kinds = {type(label) for labels in categories for label in labels}
    record.check(kinds <= {str, int, float, bool}, "a label is neither text nor a number")
    return Dialect(
        underscores=record.get("underscores", bool),
        narrows_integers=record.get("narrows_integers", bool),
        absent_is_missing=record.get("absent_is_missing", bool),
        missing=record.get("missing", float) if record.has("missing") else None,
        coded=coded,
        rounds_codes=record.get("rounds_codes", bool),
        unknown_is_missing=record.get("unknown_is_missing", bool),
        categories=categories,
    )


def _write_labels(labels: np.ndarray) -> dict[str, Any]:
    if labels.dtype.kind in "OUST":
        return {"kind": labels.dtype.kind, "values": labels.tolist()}
    return {"kind": "array", "values": labels}


def _read_labels(record: Record) -> np.ndarray:
    kind = record.get("kind", str)
    if kind == "array":
        return record.get("values", np.ndarray)
    if kind == "O":
        return np.fromiter(map(record.restore, record.get("values", list)), dtype=object)
    record.check(kind in ("U", "T", "S"), "the labels are of no known kind")
    values: Any = record.list_of("values", bytes) if kind == "S" else record.list_of("values", str)
    # numpy pads every label to the longest.
    record.check(len(values) * max(map(len, values)) <= MAX_LABEL_CELLS, "the labels are too long")
    return np.array(values, dtype=kind)


def _write_ensemble(ensemble: Ensemble) -> dict[str, Any]:
    def write(term: Term) -> dict[str, Any]:
        scale = np.asarray(term.scale, np.float64)
        shift = {} if term.shift is None else {"shift": term.shift}
        return {"view": _write_view(term.view), "scale": scale} | shift | write_step(term.step)

    def write_table(term: TableTerm) -> dict[str, Any]:
        pick = {"columns": np.array(term.pick.columns, np.int64), "library": term.pick.library}
        return pick | {"scale": np.asarray(term.scale, np.float64)} | write_step(term.step)

    return {
        "start": np.asarray(ensemble.start, np.float64),
        "init": [write(term) for term in ensemble.init],
        "rounds": [{"terms": [write(term) for term in terms]} for terms in ensemble.rounds],
        "table_init": [write_table(term) for term in ensemble.table_init] or None,
    }


def _read_ensemble(record: Record, width: int) -> Ensemble:
    def read(term: Record) -> Term:
        view, levels = term.part("view", _read_view)
        step = read_step(term.get("kind", str), replace(term.record("data"), levels=levels))
        shape = (term.n_outputs,)
        shift = term.array("shift", np.float64, shape) if term.has("shift") else None
        return Term(view, step, term.array("scale", np.float64, shape), shift)

    def read_table(term: Record) -> TableTerm:
        library = term.get("library", str) if term.has("library") else None
        term.check(library is None or library in CONVERTERS, "a frame is of no known library")
        pick = Pick(term.indices("columns", width).tolist(), library)
        scale = term.array("scale", np.float64, (term.n_outputs,))
        return TableTerm(pick, read_step("guess", term.record("data")), scale)

    return Ensemble(
        record.array("start", np.float64, (record.n_outputs,)),
        [read(term) for term in record.records("init")],
        [[read(term) for term in each.records("terms")] for each in record.records("rounds")],
        [read_table(t) for t in record.records("table_init")] if record.has("table_init") else (),
    )


def _write_view(view: View) -> Shared:
    source, level = np.asarray(view.source, np.int64), np.asarray(view.level, np.int64)
    known = None if view.known is None else np.asarray(view.known, np.int64)
    data = {"source": source, "level": level, "fill": view.fill, "sparse": view.sparse}
    return Shared(view, data | {"known": known, "zero": view.zero})


def _read_view(record: Record) -> tuple[View, np.ndarray]:
    """The view, and the number of category levels of each of its columns."""
    source = record.indices("source", record.n_columns).astype(np.intp)
    level = record.array("level", np.int64, source.shape)
    record.check(len(source), "a view has no columns")
    known, n_levels = None, record.levels[source]
    if record.has("known"):
        known = record.array("known", np.int64, source.shape)
        record.check((known >= EVERYTHING) & (known <= n_levels), "a view knows too many levels")
        n_levels = np.where(known == EVERYTHING, n_levels, known)
    record.check((level >= MISSING) & (level < n_levels), "a view names no such level")
    fill = None
    if record.has("fill") or (level != VALUE).any():
        fill = record.array("fill", np.float64, (3, len(source)), finite=False)
    zero = record.array("zero", np.float64, source.shape) if record.has("zero") else None
    record.check(zero is None or fill is None, "a view both fills and makes missing values")
    view = View(source, level, fill, record.get("sparse", bool), known, zero)
    return view, np.where(level == VALUE, n_levels, 0)
