"""The default weak learner."""

from dataclasses import KW_ONLY, dataclass, fields
from types import SimpleNamespace

import plugboost as pb
from plugboost_trees.settings import Settings


@dataclass(eq=False, repr=False)
class Tree(pb.Learner):
    """A histogram tree, grown best leaf first, on numbers, categories and missing values.

    The last five arguments have LightGBM's meaning and units. With `G` and `H` the sums of a leaf's
    weighted gradients and hessians, its value is ``-soft_threshold(G, reg_alpha) / (H +
    reg_lambda)``. A loss without curvature, such as ``l1``, counts as having a hessian of 1.

    Args:
        max_leaves: The most leaves.
        max_depth: The most splits above a leaf; None for no limit.
        min_samples_leaf: The fewest rows in a leaf. Where hessians or weights differ, a row
            counts in proportion to its hessian among the rows being split, as in LightGBM.
        max_bins: The most bins of a numeric column, up to 255.
        l2: Shrinks leaf values, as if each leaf also had this many average rows with no gradient.
            None is 0, and leaves `rare_events` on.
        max_features: The share of columns tried at each split.
        random_thresholds: Try one random threshold a column, rather than all.
        rare_events: Where few rows have a positive, a count or a claim, shrink leaves more and make
            only splits that stand out from chance. By default this is done unless `l2`,
            `reg_alpha`, `reg_lambda` or `min_split_gain` is given.
        reg_alpha: The L1 penalty on leaf values. None is 0.
        reg_lambda: The L2 penalty on leaf values, which adds to that of `l2`. None is 0.
        min_split_gain: What a split must add to the leaves' sum of ``G**2 / H``, which is twice
            the fall in the total loss. None is 0.
        min_child_weight: The least `H` of a leaf.
        max_delta_step: The largest size of a leaf's value, before the learning rate; 0 for any.
    """

    max_leaves: int = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    max_bins: int = 255
    l2: float | None = None
    max_features: float = 1.0
    random_thresholds: bool = False
    rare_events: bool | None = None
    _: KW_ONLY
    reg_alpha: float | None = None
    reg_lambda: float | None = None
    min_split_gain: float | None = None
    min_child_weight: float = 0.0
    max_delta_step: float = 0.0

    takes = frozenset(
        {"missing", "infinity", "categories", "sparse", "weights", "monotone", "cluster"}
    )

    def __post_init__(self) -> None:
        # These three are narrower than for the trees of other libraries.
        pb.check_number("max_leaves", self.max_leaves, 2, integer=True)
        pb.check_number("min_samples_leaf", self.min_samples_leaf, 1, integer=True)
        pb.check_number("max_bins", self.max_bins, 2, 255, integer=True)
        size = vars(self) | {"l2": 0.0 if self.l2 is None else self.l2}
        pb.check_tree_size(SimpleNamespace(**size))
        pb.check_number("max_features", self.max_features, 0, 1, above=True)
        pb.check_names([self.random_thresholds], [False, True], "value of random_thresholds")
        pb.check_names([self.rare_events], [None, False, True], "value of rare_events")
        for name in "reg_alpha", "reg_lambda", "min_split_gain":
            if getattr(self, name) is not None:
                pb.check_number(name, getattr(self, name), 0)
        pb.check_number("min_child_weight", self.min_child_weight, 0)
        pb.check_number("max_delta_step", self.max_delta_step, 0)

    @property
    def needs_exact_gradient(self) -> bool:
        return any((self.reg_alpha, self.reg_lambda, self.min_split_gain, self.min_child_weight))

    def prepare(self, data: pb.Data) -> pb.Proposer:
        from plugboost_trees.proposer import TreeProposer

        Tree.__post_init__(self)  # Again, since attributes may have been assigned.
        return TreeProposer(self._settings(), data)

    @property
    def guards_rare_events(self) -> bool:
        """What `rare_events` comes to, given the penalties."""
        return self._settings().guards_rare_events

    def _settings(self) -> Settings:
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})


@dataclass(eq=False, repr=False)
class Stump(Tree):
    """A `Tree` with one split, which may set a single row apart."""

    max_leaves: int = 2
    min_samples_leaf: int = 1
