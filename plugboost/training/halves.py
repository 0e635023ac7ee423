"""Honest scores for the shared outputs, from models that have not seen the rows they score.

Trees fit their training rows ever more closely. A dispersion learned on those scores would shrink
towards zero, and be far too sure of new rows. So two more models are boosted beside the fit, each
on half of its rows, and each scores the other half. All three have the same shared outputs.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plugboost.fold import Fold, Trial
from plugboost.loop import attempt
from plugboost.objective.shared import SharedOutputs
from plugboost.table.rows import Rows


class CrossFitted(SharedOutputs):
    """Shared outputs that are learned on the scores of the `halves`.

    Args:
        fold: The fit itself.
        rows: Its training rows.
        halves: A fold on each half, with the positions among `rows` of the other.
    """

    def __init__(
        self, fold: Fold, outputs: list[int], rows: Rows, halves: Sequence[tuple[Fold, np.ndarray]]
    ) -> None:
        super().__init__(fold.objective, rows.targets, outputs, fold.team)
        self._halves = [(half, other, half.watch(rows.X[other])) for half, other in halves]
        self._raw = halves[0][0].predict(rows)  # It serves for a lone row, which neither scores.
        self._raw[halves[1][1]] = halves[1][0].predict(rows[halves[1][1]])
        self._tried: dict[int, tuple[list[Trial], np.ndarray]] = {}

    def follow(self, learner: int, round: int, learning_rate: float) -> np.ndarray:
        """Let the halves try the round's step as well. Returns the scores that they would give."""
        trials, raw = [], self._raw.copy(order="F")
        for half, other, output in self._halves:
            trials.append(attempt([learner], round, learning_rate, None, half)[learner])
            raw[other] += output(learner, trials[-1].term)
        self._tried[learner] = trials, raw
        return raw

    def shift(self, raw: np.ndarray, learner: int, round: int, learning_rate: float) -> np.ndarray:
        return self.best_shift(self.follow(learner, round, learning_rate))

    def accepted(self, learner: int, shift: np.ndarray) -> None:
        trials, raw = self._tried[learner]
        for (half, _, _), trial in zip(self._halves, trials, strict=True):
            half.accept(replace(trial, term=replace(trial.term, shift=shift)))
        self._raw, self._tried = raw + shift, {}
