"""A line searcher that needs only the loss's value."""

from dataclasses import dataclass

import plugboost as pb


@dataclass
class Backtracking(pb.LineSearcher):
    """Starts from a long step, and halves it for as long as the loss falls."""

    longest: float = 16.0

    def __post_init__(self) -> None:
        pb.check_number("longest", self.longest, 0, above=True)

    def search(self, line: pb.Line) -> float:
        length, loss = self.longest, line.loss(self.longest)
        for _ in range(30):
            shorter = line.loss(length / 2)
            if shorter >= loss:
                break
            length, loss = length / 2, shorter
        return length if loss < line.loss(0.0) else 0.0
