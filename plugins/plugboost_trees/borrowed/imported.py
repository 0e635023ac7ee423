"""From a model that another library has trained to a fitted plugboost model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import plugboost as pb
from plugboost.toolkit import (
    IMPORTED,
    MAX_CODE,
    MISSING_LEVEL,
    Column,
    Dialect,
    ImportedSchema,
    NotSaved,
    keywords,
    parse,
)
from plugboost_trees.format import Trees

CODE_BITS = 32  # A feature and one of its codes share an int64, so that one sort orders both.


class NoLoss(NotSaved):
    """Stands for an objective without an equivalent, so that no fit takes the default."""

    def __repr__(self) -> str:
        return f"<no loss here for {self.name}: give one with set_params>"


def estimator_for(kind: type[pb.Model], settings: pb.Model, objective: str) -> pb.Model:
    """An estimator of this `kind`, with the parameters of `settings`.

    If those name no loss, it has a `NoLoss` for the `objective`. It does not stop early,
    since its ``n_estimators`` will be the rounds that the library kept. A mix chooses on the
    training rows: the imported trees may have seen any that it held out, and then no step gains.
    """
    known = keywords(kind)
    given = {
        name: value for name, value in settings.get_params(deep=False).items() if name in known
    }
    loss = NoLoss(objective) if given["loss"] is None else given["loss"]
    return kind(**given | {"loss": loss, "early_stopping_rounds": None, "selection": "train"})


@dataclass(frozen=True, eq=False)
class Trained:
    """A library's model in its own terms: splits name the table's columns and the library's codes.

    Attributes:
        start: What the trees add to, for each output.
        rounds: For each round its single trees, each with its output and a factor.
        link: The name of the link.
        names: The features' names, if they have any.
        labels: For each category whose levels have names, those in the order of their codes.
        codes: For each other category, codes that it is known to have beside those in splits.
        zero: `plugboost.View.zero` for each feature, if absent cells or zeros count as missing.
        monotone: The constraint that each feature was trained under, if any.
    """

    start: np.ndarray
    rounds: Sequence[Sequence[tuple[int, float, Trees]]]
    link: str
    n_features: int
    names: Sequence[str] | None
    labels: Mapping[int, Sequence[Any]]
    codes: Mapping[int, Sequence[int]]
    dialect: Dialect
    zero: np.ndarray | None = None
    monotone: Sequence[int] = ()

    def fitted(self, model: pb.Model, classes: Any = None) -> pb.Model:
        """Make an unfitted `model` this one, with these `classes` if it is a classifier."""
        trained = self._as_log_odds() if classes is not None and len(classes) == 2 else self
        start, steps = trained._steps()
        keys = self._keys(steps)
        used = np.unique(np.concatenate([[0], *(step.splits["feature"] for step in steps)]))
        zero = None if self.zero is None else self.zero[used]
        view = pb.View(used, np.full(len(used), -1), sparse=True, zero=zero)
        model.schema_ = self._schema(keys)
        is_coded = np.isin(np.arange(self.n_features), model.schema_.dialect.coded)
        terms = [
            pb.Term(view, self._recoded(s, keys, is_coded, used), np.ones(len(start)))
            for s in steps
        ]
        model.ensemble_ = pb.Ensemble(start, rounds=[[term] for term in terms])
        model.link_, model.loss_ = pb.links.get(trained.link), None
        model.n_rounds_, model.learners_ = len(terms), [IMPORTED] * len(terms)
        model.history_ = {
            "round": list(range(len(terms) + 1)),
            "learner": [None, *model.learners_],
            "seconds": [0.0] * (len(terms) + 1),
            "train_loss": [np.nan] * (len(terms) + 1),
        }
        model.monotone_ = np.zeros(self.n_features, np.int8)
        model.monotone_[: len(self.monotone)] = self.monotone
        columns = self.names or range(self.n_features)
        monotone = {columns[f]: int(sign) for f, sign in enumerate(self.monotone) if sign}
        self._confine(model, steps)
        if classes is not None:
            model.classes_ = np.asarray(classes)
        return model.set_params(n_estimators=len(terms), monotone=monotone or None)

    def _confine(self, model: pb.Model, steps: Sequence[Trees]) -> None:
        """Record the lists that the model's ``interactions`` name, if its trees keep to them.

        They may not: the library may have gone on from another model, or joined two lists.
        """
        if model.interactions is None:
            return
        columns = list(self.names or range(self.n_features))
        places = {column: place for place, column in enumerate(columns)}
        lists = [sorted({places.get(key, key) for key in own}) for own in model.interactions]
        if used := parse(model.base_estimator)[1].get("columns"):  # Names outlast added columns.
            used = [columns[places.get(key, key)] for key in used]
            model.set_params(base_estimator__columns=used if len(used) < len(columns) else None)
        groups = [tuple(own) for own in lists if len(own) > 1]
        met = (path for step in steps for path in _paths(step) if len(path) > 1)
        if all(any(path.issubset(group) for group in groups) for path in met):
            model.groups_ = groups
            model.set_params(interactions=[[columns[place] for place in own] for own in lists])
        else:
            model.set_params(interactions=None)

    def _as_log_odds(self) -> "Trained":
        """Two classes have one score here: the second's less the first's."""
        if len(self.start) == 1:
            return self
        if self.link != "softmax":
            raise ValueError("A one-against-all model of two classes cannot be imported.")
        rounds = [
            [(0, factor if output else -factor, tree) for output, factor, tree in trees]
            for trees in self.rounds
        ]
        return replace(self, start=np.diff(self.start), rounds=rounds, link="sigmoid")

    def _steps(self) -> tuple[np.ndarray, list[Trees]]:
        """The start, and a step for each round.

        A library may keep its start in its first trees. Their means are moved out of them, since
        the learners of a warm start shape themselves to the derivatives at the start.
        """
        start = np.array(self.start, np.float64)
        steps: list[Trees] = []
        for trees in self.rounds:
            scaled = []
            for output, factor, tree in trees:
                values = tree.values * factor
                if not steps:
                    mean = np.average(values, weights=tree.weights)
                    start[output], values = start[output] + mean, values - mean
                scaled.append(replace(tree, values=values))
            outputs = np.array([output for output, _, _ in trees], np.int32)
            steps.append(replace(Trees.stack(scaled), outputs=outputs, n_outputs=len(start)))
        if not all(np.isfinite(values).all() for values in (start, *(s.values for s in steps))):
            raise ValueError("The model has leaves whose values are NaN or infinite.")
        return start, steps

    def _keys(self, steps: Sequence[Trees]) -> np.ndarray:
        """Every level of every category, as its feature and code, in order."""
        known = {f: range(len(labels)) for f, labels in self.labels.items()}
        # A category needs a level, even if the model tells of none.
        listed = [_key(f, [0, *codes]) for f, codes in {**self.codes, **known}.items()]
        keys = np.unique(np.concatenate([_key(0, []), *listed, *map(_level_keys, steps)]))
        if self.dialect.unknown_is_missing:
            return keys
        coded = np.setdiff1d(keys >> CODE_BITS, list(self.labels))
        return np.union1d(keys, _key(coded, MAX_CODE))

    def _schema(self, keys: np.ndarray) -> ImportedSchema:
        names = self.names or [f"x{feature}" for feature in range(self.n_features)]
        columns, coded = [Column(name) for name in names], []
        features, firsts = np.unique(keys >> CODE_BITS, return_index=True)
        for feature, own in zip(features.tolist(), np.split(keys, firsts)[1:], strict=True):
            codes = (own % 2**CODE_BITS).tolist()
            if feature not in self.labels:
                coded.append(feature)
                missing = {MAX_CODE: MISSING_LEVEL}
                levels = [missing.get(code, str(code)) for code in codes]
            else:  # One without any level gets a made-up one, which no table holds.
                levels = list(map(str, self.labels[feature])) or ["<no level>"]
            if not len(set(levels)) == len(levels) == len(codes):
                raise ValueError(f"The levels of {names[feature]!r} cannot be told apart as text.")
            columns[feature] = Column(names[feature], "category", tuple(levels))
        return ImportedSchema(
            columns,
            self.names is not None,
            list(range(self.n_features)),
            unnamed=[],
            dialect=replace(self.dialect, coded=coded),
        )

    def _recoded(
        self, step: Trees, keys: np.ndarray, is_coded: np.ndarray, used: np.ndarray
    ) -> Trees:
        """The step with positions in the view for features, and in the schema for levels."""
        splits = step.splits.copy()
        of_codes = is_coded[splits["feature"]]
        if (of_codes & (splits["n_levels"] == 0) & (splits["threshold"] < np.inf)).any():
            raise ValueError("The model splits one column both as a number and as a category.")
        levels = step.levels
        if not self.dialect.unknown_is_missing:  # A missing value is the last level.
            gains = of_codes & splits["missing_right"]
            levels = np.insert(levels, np.cumsum(splits["n_levels"])[gains], MAX_CODE)
            splits["n_levels"] += gains
            splits["missing_right"] &= ~gains
        own = _level_keys(replace(step, splits=splits, levels=levels))
        positions = np.searchsorted(keys, own) - np.searchsorted(keys, _key(own >> CODE_BITS, 0))
        splits["feature"] = np.searchsorted(used, splits["feature"])
        return replace(step, splits=splits, levels=positions.astype(np.int32))


def _paths(step: Trees) -> Iterator[frozenset[int]]:
    """For each split, its column and those above it."""
    for _, tree in step.apart():
        above = {0: frozenset[int]()}
        for node, (feature, *children) in enumerate(
            tree.splits[["feature", "left", "right"]].tolist()
        ):
            yield (path := above[node] | {feature})
            above |= dict.fromkeys(children, path)


def _key(feature: Any, code: Any) -> np.ndarray:
    return np.asarray(feature, np.int64) << CODE_BITS | np.asarray(code, np.int64)


def _level_keys(step: Trees) -> np.ndarray:
    return _key(np.repeat(step.splits["feature"], step.splits["n_levels"]), step.levels)
