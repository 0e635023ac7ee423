"""A model's trees: each row's leaves, and every node as a row of a frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import plugboost as pb
from plugboost.toolkit import Column, placed_parts
from plugboost_tables.tables import in_units
from plugboost_trees import Trees

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Forest:
    """Some of a step's trees, with their values as the model adds them.

    Attributes:
        derive: What the trees see, given the `view`.
        parents: For each column of that, the one or two of the view's that it is made from.
    """

    round: int
    learner: str | None
    view: pb.View
    trees: Trees
    derive: Callable[[Any], Any] | None = None
    parents: np.ndarray | None = None


def forests(model: pb.Model) -> list[Forest]:
    """All trees, in the order of their rounds. Those of an initial prediction have round -1."""
    ensemble, found = model.ensemble_, []
    names = [None, *model.learners_]
    for round, terms in enumerate((ensemble.init, *ensemble.rounds), -1):
        for term in terms:
            for part in placed_parts(term.step, len(term.scale)):
                step, derive = part.step, getattr(part.step, "columns", None)
                is_derived = isinstance(getattr(step, "trees", None), Trees)
                more = (derive, derive.parents) if is_derived and derive is not None else ()
                for trees in _as_trees(getattr(step, "trees", step), len(part.outputs)):
                    outputs = part.outputs[trees.outputs].astype(np.int32)
                    values = trees.values * np.repeat(term.scale[outputs], trees.sizes + 1)
                    own = replace(trees, outputs=outputs, values=values, n_outputs=len(term.scale))
                    found.append(Forest(round, names[round + 1], term.view, own, *more))
    if not found and ensemble.terms:
        raise ValueError(f"This model has no trees. Its learners are {sorted({*model.learners_})}.")
    return found


def _as_trees(step: Any, n_outputs: int) -> Iterator[Trees]:
    if isinstance(step, Trees):
        yield step
    for output in range(n_outputs) if hasattr(step, "as_trees") else ():
        trees = step.as_trees(output)
        yield replace(trees, outputs=trees.outputs + output, n_outputs=n_outputs)


class Leaves:
    """Behind ``model.apply``."""

    @staticmethod
    def write(model: pb.Model, X: object) -> np.ndarray:
        matrix, found = model.read(X)[0], forests(model)
        ends = np.cumsum([0, *(len(forest.trees.sizes) for forest in found)])
        leaves = np.empty((matrix.shape[0], ends[-1]), np.int32, order="F")
        alike: dict[tuple[pb.View, object], list[int]] = {}
        for place, forest in enumerate(found):
            alike.setdefault((forest.view, forest.derive), []).append(place)
        for (view, derive), places in alike.items():
            seen = derive(view(matrix)) if callable(derive) else view(matrix)
            steps = [found[place].trees for place in places]
            (joined,) = Trees.pack(steps, [np.ones(step.n_outputs) for step in steps])
            assert isinstance(joined, Trees)
            if len(alike) == 1:
                return joined.leaves(seen)
            own = np.concatenate([np.arange(ends[place], ends[place + 1]) for place in places])
            leaves[:, own] = joined.leaves(seen)
        return leaves


class Nodes:
    """Behind ``model.trees_frame``."""

    FIELDS = (
        "tree round learner output node depth column threshold levels missing_right left right "
        "gain leaf value weight"
    )

    @classmethod
    def write(cls, model: pb.Model) -> "pd.DataFrame":
        schema, outputs, rows, count = model.schema_, model.output_names(), [], 0
        columns = [schema.columns[position] for position in schema.features]
        for forest in forests(model):
            for output, tree in forest.trees.apart():
                head = count, forest.round, forest.learner, outputs[output]
                rows += [head + node for node in _nodes(tree, forest, columns)]
                count += 1
        frame = pb.require("pandas", "tables").DataFrame(rows, columns=cls.FIELDS.split())
        whole = dict.fromkeys(["left", "right", "leaf"], "Int64")
        return frame.astype(whole | {"missing_right": "boolean"})


def _nodes(tree: Trees, forest: Forest, columns: Sequence[Column]) -> list[tuple[object, ...]]:
    """The splits, and then the leaves."""
    splits, size = tree.splits, len(tree.splits)
    children = np.column_stack([splits["left"], splits["right"]])
    children = np.where(children < 0, size + ~children, children).tolist()
    depths, weights = [0] * (2 * size + 1), [0.0] * size + tree.weights.tolist()
    for node, (left, right) in enumerate(children):
        depths[left] = depths[right] = depths[node] + 1
    for node, (left, right) in reversed(list(enumerate(children))):
        weights[node] = weights[left] + weights[right]
    found: list[tuple[object, ...]] = []
    codes = np.split(tree.levels, np.cumsum(splits["n_levels"]))
    for node, split in enumerate(splits):
        test = _test(forest, columns, split["feature"], float(split["threshold"]), codes[node])
        rest = bool(split["missing_right"]), *children[node], split["gain"], None, np.nan
        found.append((node, depths[node], *test, *rest, weights[node]))
    for leaf, value in enumerate(tree.values.tolist()):
        blank = None, np.nan, None, None, None, None, np.nan
        found.append((size + leaf, depths[size + leaf], *blank, leaf, value, weights[size + leaf]))
    return found


def _test(
    forest: Forest, columns: Sequence[Column], seen: int, threshold: float, codes: np.ndarray
) -> tuple[str, object, list[str] | None]:
    """What a split reads, its threshold, and the levels that go right."""
    view = forest.view
    if forest.parents is not None:
        if seen >= len(getattr(forest.derive, "kept", ())):
            names = dict.fromkeys(columns[view.source[own]].name for own in forest.parents[seen])
            return f"derived from {' and '.join(names)}", threshold, None
        seen = forest.parents[seen, 0]
    column, level = columns[view.source[seen]], view.level[seen]
    if level != view.VALUE:
        return (
            f"{column.name} is {column.levels[level] if level >= 0 else 'missing'}",
            threshold,
            None,
        )
    if len(codes):
        return column.name, np.nan, [column.levels[code] for code in codes.tolist()]
    return column.name, in_units(np.array([threshold]), column)[0], None
