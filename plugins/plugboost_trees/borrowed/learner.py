"""The keywords of learners whose trees another library grows."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

import plugboost as pb

OWN_KEYWORDS = (
    "max_leaves", "max_depth", "min_samples_leaf", "max_bins", "l2", "rounds", "learning_rate",
)  # fmt: skip


def check_interactions(params: dict[str, Any], n_columns: int) -> None:
    """Refuse ``interaction_constraints`` on columns that do not exist: LightGBM would crash."""
    groups = params.get("interaction_constraints")
    if groups is None:
        return
    # The libraries take lists of lists, and those lists as text.
    text = groups if isinstance(groups, str) else ",".join(map(str, chain(*map(np.ravel, groups))))
    for position in re.findall(r"[^][,\s]+", text):
        if not (position.isascii() and position.isdigit() and int(position) < n_columns):
            raise ValueError(
                f"interaction_constraints takes positions of columns, from 0 to {n_columns - 1}, "
                f"not {position}."
            )


class BorrowedTree(pb.Learner):
    """A tree grown by another library. The first five arguments are those of `Tree`.

    Args:
        rounds: The trees in a step, each fitted to what the last ones left.
        learning_rate: The share of each of those trees that is taken, within the step.
        params: The library's own keywords for trees, with their meaning there.
    """

    takes = frozenset({"missing", "infinity", "categories", "sparse", "weights", "monotone"})
    mirrors_library = True

    def __init__(
        self,
        max_leaves: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        max_bins: int = 255,
        l2: float = 0.0,
        rounds: int = 1,
        learning_rate: float = 1.0,
        *,
        columns: Sequence[str | int] | None = None,
        outputs: Sequence[int] | None = None,
        **params: Any,
    ) -> None:
        if "monotone_constraints" in params:
            raise ValueError(
                "A line search could undo monotone_constraints. Give them to the estimator "
                "instead, as in monotone={'age': 1}."
            )
        self.max_leaves, self.max_depth, self.max_bins = max_leaves, max_depth, max_bins
        self.min_samples_leaf, self.l2 = min_samples_leaf, l2
        self.columns, self.outputs = columns, outputs
        self.rounds, self.learning_rate = rounds, learning_rate
        self.params = self.read_keywords(params)
        for name in OWN_KEYWORDS:
            setattr(self, name, self.params.pop(name, getattr(self, name)))
        # The libraries write "no limit" as 0 or -1.
        self.max_leaves = None if self.max_leaves == 0 else self.max_leaves
        self.max_depth = None if self.max_depth in (0, -1) else self.max_depth
        pb.check_tree_size(self)
        pb.check_number("rounds", self.rounds, 1, integer=True)
        pb.check_number("learning_rate", self.learning_rate, 0, above=True)

    @staticmethod
    def read_keywords(params: dict[str, Any]) -> dict[str, Any]:
        """The keywords under one name each, ours where we have one. Unknown ones are refused."""
        raise NotImplementedError

    def prepare(self, data: pb.Data, centre: bool = False) -> pb.Proposer:
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self.params


@dataclass(eq=False, repr=False)
class BorrowedEstimator(pb.Learner):
    """A library's own regressor as a `BorrowedTree`: each step has its ``n_estimators`` trees."""

    estimator: Any
    takes = BorrowedTree.takes
    mirrors_library = True
    claimed = ("", "")  # The regressor's module and class.

    @staticmethod
    def translate(params: dict[str, Any]) -> BorrowedTree:
        """The learner for a regressor's parameters; a ValueError if it is not plain trees."""
        raise NotImplementedError

    @classmethod
    def claims(cls, estimator: Any) -> bool:
        module, name = cls.claimed
        if type(estimator) is not getattr(sys.modules.get(module), name, None):
            return False
        try:
            cls(estimator)._learner()
        except ValueError:
            return False
        return True

    def _learner(self) -> BorrowedTree:
        given = self.estimator.get_params()
        params = {name: value for name, value in given.items() if value is not None}
        if not isinstance(params.get("random_state", 0), int | np.integer):
            raise ValueError("Only a number can be passed on as a seed.")
        for unused in "importance_type", "n_jobs", "metric", "eval_metric", "enable_categorical":
            params.pop(unused, None)
        return self.translate(params)

    def prepare(self, data: pb.Data) -> pb.Proposer:
        return self._learner().prepare(data, centre=True)
