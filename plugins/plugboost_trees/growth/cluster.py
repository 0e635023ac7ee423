"""Growing one machine's tree on a cluster, in few exchanges.

Best leaf first, each split would wait for the sum of one histogram. So nodes are *expanded* ahead
of their turn: their rows are partitioned, and their children's histograms travel together. The
tree still takes its splits best first, from among the expanded nodes, and ignores the rest.

That alone needs an exchange for each level of the tree. Where trees are deep, a child's split is
also *guessed* from its parent's histogram, and expanded in the same exchange. A guess stands only
if the child's true histogram then gives the same split.

Every choice here follows from sums over all processes, so they all make the same ones.
"""

import heapq
import math
from dataclasses import dataclass, field

import numpy as np

import plugboost as pb
from plugboost_trees.compiled.intrinsics import address
from plugboost_trees.growth import stages

# The most that one exchange carries, since a transport holds a few copies of it.
EXCHANGE_BYTES = 2**26
# The last cells of a histogram are spare. They carry the node's rows, and the root's total.
COUNT, TOTAL = -1, -2
# A guess at another feature than the parent's is right one time in three if the child has this
# share of the parent's hessian, and one in ten otherwise. At the same feature, every other time.
GUESSABLE_SHARE = 0.85
# Each guess rests on the one before, so a longer run of them is hardly ever right.
MAX_GUESSES = 4

# A node in a heap, best first: its negated gain, then a number that settles ties.
Entry = tuple[float, int, "Node"]


def count_nodes(max_leaves: int) -> int:
    """Room for the tree's own nodes, and for three times as many that are expanded in vain."""
    return 8 * max_leaves


def count_posted(max_leaves: int, n_cells: int) -> int:
    """Room for the histograms of one exchange, which are at least two, and for one estimate."""
    return max(min(EXCHANGE_BYTES // (8 * n_cells), 2 * max_leaves), 2) + 1


@dataclass(eq=False, slots=True)
class Node:
    """A leaf of the tree so far, or a node that may become one.

    Attributes:
        index: Where the kernels' arrays have it.
        gain: That of its best split; 0 if it has none, or is not yet scanned.
        slot: Where its summed histogram is kept, or -1.
        children: The left and the right, once it is expanded.
    """

    index: int
    depth: int
    gain: float = 0.0
    slot: int = -1
    children: list["Node"] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Expansion:
    """A node whose children await an exchange.

    Attributes:
        larger: The child with more of the hessian, and `share` how much.
        filled: The children whose rows were summed: the smaller, and the larger too if the
            parent's histogram is not kept.
        guess: The split that the rows were partitioned by, if it was guessed.
    """

    parent: Node
    children: list[Node]
    larger: Node
    share: float
    filled: list[Node]
    guess: bytes | None


class Grower:
    """Grows the trees that `WORK` records describe, as one process of a team."""

    def __init__(self, works: np.ndarray, arrays: dict[str, np.ndarray], team: pb.Team) -> None:
        w = works[0]
        self.works, self.work, self.arrays, self.team = works, address(works), arrays, team
        self.max_leaves, self.max_depth = int(w["max_leaves"]), int(w["max_depth"])
        self.records, self.best = arrays["leaves"], arrays["best"]
        self.slots, self.counts = self.records["slot"], self.records["count"]
        self.gains, self.n_own = self.best["gain"], self.records["n_own"]
        self.spans = arrays["spans"].reshape(w["n_shards"], -1)
        # After the kept histograms come those of one exchange, and last an estimate.
        self.histograms = arrays["histograms"].reshape(-1, w["n_cells"])
        self.n_slots, self.estimate_slot = int(w["n_slots"]), len(self.histograms) - 1
        self.max_posted = self.estimate_slot - self.n_slots
        self.categorical = arrays["features"]["categorical"]
        self.free_slots: list[int] = []
        self.free_pairs: list[int] = []
        self.n_posted = 0
        # Haste costs passes over rows that may prove vain. So a tree is hurried only if those
        # just before it took more exchanges than trees of twice the least depth would.
        self.allowance, self.overdraft, self.hurried = 2 * math.log2(self.max_leaves), 0.0, False

    def grow(self, output: int) -> None:
        """Grow an output's tree, as `grow` would."""
        self.work = address(self.works[output:])
        self._run(stages.MEASURE)
        self._share(self.arrays["magnitudes"])
        if not stages.choose_scales(self.work):
            return
        leaves = self._split_best_first(self._root())
        # The kernels that finish a tree look for each leaf at its number.
        n, indices = len(leaves), [leaf.index for leaf in leaves]
        self.records[:n], self.spans[:, :n] = self.records[indices], self.spans[:, indices]
        if self._run(stages.LABEL):
            self._share(self.arrays["sums"][: 2 * n])
        stages.finish(self.work)

    def _root(self) -> Node:
        self.free_slots = list(reversed(range(self.n_slots)))
        self.free_pairs = list(reversed(range(1, len(self.records) - 1, 2)))
        self.hurried = self.overdraft > 0
        self.overdraft = min(max(self.overdraft, -self.allowance), self.allowance) - self.allowance
        total, root = self._run(stages.QUANTISE), Node(0, depth=0)
        stages.plant(self.work, 0)
        self._post(root)[TOTAL] = total
        (histogram,) = self._exchange()
        stages.plant(self.work, int(histogram[TOTAL]))
        self._keep(root, histogram)
        self._scan(root)
        return root

    def _split_best_first(self, root: Node) -> list[Node]:
        """The tree's leaves by number. As on one machine, a left child keeps its parent's."""
        leaves, queue = [root], [(-root.gain, 0, root)]
        while len(leaves) < self.max_leaves and queue[0][0] < 0:
            (_, number, node), n_splits_left = queue[0], self.max_leaves - len(leaves)
            if not node.children and (n_splits_left == 1 or self._ends_branch(node)):
                node.children, _ = self._partition(node)
            elif not node.children:
                self._explore(queue.copy(), n_splits_left)
            left, right = node.children
            stages.record_split(self.work, node.index, number, left.index, right.index)
            heapq.heapreplace(queue, (-left.gain, number, left))
            heapq.heappush(queue, (-right.gain, len(leaves), right))
            leaves[number] = left
            leaves.append(right)
        return leaves

    def _ends_branch(self, node: Node) -> bool:
        """Whether the node's children are too deep to split, and so need no histograms."""
        return node.depth + 1 >= self.max_depth

    def _explore(self, queue: list[Entry], n_splits_left: int) -> None:
        """In one exchange, expand the best leaf and the nodes that may be split after it."""
        (due, *others), cutoff = self._promising(queue, n_splits_left)
        expansions = [self._expand(due)]
        expansions += [self._expand(node) for node in others if self._has_room(n_splits_left)]
        for expansion in expansions.copy() if self.hurried else []:
            for _ in range(MAX_GUESSES):
                if not self._has_room(n_splits_left) or not self._guess(expansion, cutoff):
                    break
                expansion = self._expand(expansion.larger, self._split_of(expansion.larger))
                expansions.append(expansion)
        histograms = iter(self._exchange())
        for expansion in expansions:
            self._settle(expansion, [next(histograms) for _ in expansion.filled])

    def _promising(self, queue: list[Entry], n_splits_left: int) -> tuple[list[Node], float]:
        """Grow on, best first, through the nodes that are known.

        Returns:
            The nodes met that have yet to be expanded, and the best gain that was left over.
        """
        nodes: list[Node] = []
        budget = n_splits_left - 1  # The tree's last split needs no histograms.
        while budget > 0 and queue and queue[0][0] < 0 and len(nodes) < self.max_posted:
            _, _, node = heapq.heappop(queue)
            budget -= 1
            for child in node.children:
                heapq.heappush(queue, (-child.gain, self.max_leaves + child.index, child))
            if not node.children and not self._ends_branch(node):
                nodes.append(node)
                if not self.hurried:  # Count on one split among its unknown children.
                    budget -= 1
        return nodes, -queue[0][0] if queue else 0.0

    def _has_room(self, n_splits_left: int) -> bool:
        """Whether one more expansion fits in this exchange, and leaves the tree its own nodes."""
        return self.n_posted + 2 <= self.max_posted and len(self.free_pairs) > n_splits_left

    def _partition(self, node: Node) -> tuple[list[Node], float]:
        """A node's children by its best split, and the left one's share of its hessian."""
        left = self.free_pairs.pop()
        self._run(stages.PARTITION, node.index, left, left + 1)
        share = stages.divide(self.work, node.index, left, left + 1)
        return [Node(left, node.depth + 1), Node(left + 1, node.depth + 1)], share

    def _expand(self, node: Node, guess: bytes | None = None) -> Expansion:
        children, share = self._partition(node)
        smaller, larger = children if share < 0.5 else children[::-1]
        filled = [smaller, larger] if node.slot < 0 and guess is None else [smaller]
        for child in filled:
            self._post(child)
        return Expansion(node, children, larger, max(share, 1 - share), filled, guess)

    def _guess(self, expansion: Expansion, cutoff: float) -> bool:
        """Guess the larger child's split. Returns whether that is likely to be right, and taken."""
        parent, child = expansion.parent.index, expansion.larger.index
        if len(expansion.filled) == 2 or self._ends_branch(expansion.larger):
            return False
        self.slots[child] = self.estimate_slot
        stages.estimate(self.work, parent, child)
        self._run(stages.SCAN, child, -1)
        same_feature = self.best["feature"][child] == self.best["feature"][parent]
        return self.gains[child] > cutoff and (same_feature or expansion.share >= GUESSABLE_SHARE)

    def _split_of(self, node: Node) -> bytes:
        """What decides the way that rows go at a node's best split."""
        best = self.best[node.index]
        rule = ["mask"] if self.categorical[best["feature"]] else ["bin", "missing_right"]
        return b"".join(best[name].tobytes() for name in ["feature", *rule])

    def _settle(self, expansion: Expansion, histograms: list[np.ndarray]) -> None:
        """Scan the children of a node, unless its split was guessed wrong."""
        parent, (left, right) = expansion.parent, expansion.children
        if expansion.guess is not None:
            # A node has no slot if it cannot be split, or is itself the child of a wrong guess.
            if parent.slot < 0 or self._split_of(parent) != expansion.guess:
                self.free_pairs.append(left.index)
                return
            stages.divide(self.work, parent.index, left.index, right.index)
        parent.children = expansion.children
        for child, histogram in zip(expansion.filled, histograms, strict=True):
            self._keep(child, histogram)
        if len(histograms) == 2:
            self._scan(left)
            self._scan(right)
            return
        smaller, larger = expansion.filled[0], expansion.larger
        self.counts[larger.index] = self.counts[parent.index] - self.counts[smaller.index]
        self.slots[larger.index] = larger.slot = parent.slot
        self._scan(smaller, larger)

    def _post(self, node: Node) -> np.ndarray:
        """Sum this process's rows of a node, for the next exchange."""
        slot = self.slots[node.index] = self.n_slots + self.n_posted
        self.n_posted += 1
        self._run(stages.FILL, node.index)
        self.histograms[slot, COUNT] = self.n_own[node.index]
        return self.histograms[slot]

    def _exchange(self) -> np.ndarray:
        """The posted histograms, summed over all processes."""
        posted, self.n_posted = self.histograms[self.n_slots :][: self.n_posted], 0
        self.overdraft += 1
        return self.team.sum(posted)

    def _keep(self, node: Node, histogram: np.ndarray) -> None:
        self.slots[node.index] = node.slot = self.free_slots.pop()
        self.histograms[node.slot] = histogram
        self.counts[node.index] = histogram[COUNT]

    def _scan(self, node: Node, sibling: Node | None = None) -> None:
        """Find the best split of a node, and of a sibling that holds their parent's histogram."""
        self._run(stages.SCAN, node.index, -1 if sibling is None else sibling.index)
        for each in [node] if sibling is None else [node, sibling]:
            each.gain = float(self.gains[each.index])
            if each.gain <= 0 or len(self.free_slots) < 2:  # An expansion may need two.
                self.free_slots.append(each.slot)
                each.slot = -1

    def _share(self, values: np.ndarray) -> None:
        values[:] = self.team.sum(values)

    def _run(self, stage: int, a: int = 0, b: int = 0, c: int = 0) -> int:
        return stages.run(self.work, stage, a, b, c)
