"""Several models of the same rows as one: a weighted mean of their raw scores."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plugboost.ensemble import Ensemble, Term
from plugboost.objective.scores import Scores
from plugboost.training.history import Curves

MOVES = (1 / 4, 1 / 8, 1 / 16)  # Shares of all weight. Finer ones would follow the noise.


def blend(held: Sequence[Sequence[Scores]], weights: np.ndarray) -> list[Scores]:
    """For each fold, the weighted mean of the models' scores on its held-out rows."""
    return [
        own[0].moved_to(sum(w * part.raw for w, part in zip(weights, own, strict=True)))
        for own in zip(*held, strict=True)
    ]


def choose_weights(held: Sequence[Sequence[Scores]]) -> np.ndarray:
    """From equal weights, move some from one model to another while the held-out loss falls."""

    def criterion(weights: np.ndarray) -> float:
        return sum(part.criterion for part in blend(held, weights))

    weights = np.full(len(held), 1 / len(held))
    lowest = criterion(weights)
    for move in MOVES:
        is_settled = False
        while not is_settled:
            is_settled = True
            for giver, taker in itertools.permutations(range(len(held)), 2):
                if not (amount := min(move, weights[giver])):
                    continue
                tried = weights.copy()
                tried[[giver, taker]] += -amount, amount
                if (value := criterion(tried)) < lowest:
                    weights, lowest, is_settled = tried, value, False
    return weights


def blend_apart(held: Sequence[Sequence[Scores]]) -> list[Scores]:
    """As `blend`, but each fold under the weights that the other folds would choose."""
    blended = []
    for fold in range(len(held[0])):
        weights = choose_weights([[*own[:fold], *own[fold + 1 :]] for own in held])
        blended += blend([own[fold : fold + 1] for own in held], weights)
    return blended


@dataclass(frozen=True, eq=False)
class Layer:
    """One model of a stack.

    Attributes:
        curves: Its history, of which the first `n_rounds` rounds are in the model.
    """

    model: Ensemble
    curves: Curves
    n_rounds: int

    def in_one_round(self) -> "Layer":
        """With a single learner's steps packed, so that those which later ones undo are gone."""
        if not self.model.rounds:
            return self
        rounds, ones = replace(self.model, init=()), np.ones(len(self.model.start))
        terms = [Term(view, step, ones) for view, steps in rounds.packed for step in steps]
        if self.model.rounds[0][0].shift is not None:
            terms[0] = replace(terms[0], shift=rounds.constant - rounds.start)
        curves = {key: [curve[0], curve[self.n_rounds]] for key, curve in self.curves.items()}
        curves["learner"][1] = next(filter(None, self.curves["learner"]))
        return Layer(replace(self.model, rounds=[terms]), curves, 1)


def stack(layers: Sequence[Layer], weights: np.ndarray) -> Layer:
    """The weighted mean. The layers' rounds take turns, so that all are equally far at any stage.

    Its curves are the weighted means of the layers' own.
    """
    models = [layer.model.times(weight) for layer, weight in zip(layers, weights, strict=True)]
    turns = sorted(
        (round / layer.n_rounds, i, round)
        for i, layer in enumerate(layers)
        for round in range(1, layer.n_rounds + 1)
    )
    names = [layers[i].curves["learner"][round] for _, i, round in turns]
    kept = [iter(model.rounds) for model in models]
    model = Ensemble(
        np.sum([model.start for model in models], axis=0),
        [term for model in models for term in model.init],
        [next(kept[i]) for (_, i, _), name in zip(turns, names, strict=True) if name is not None],
        [term for model in models for term in model.table_init],
    )
    owners = np.array([-1, *(i for _, i, _ in turns)])
    reached = [np.cumsum(owners == i) for i in range(len(layers))]
    curves: Curves = {}
    for key in layers[0].curves:
        if key == "learner":
            curves[key] = [None, *names]
            continue
        own = [np.take(layer.curves[key], at) for layer, at in zip(layers, reached, strict=True)]
        curves[key] = (weights @ np.array(own, float)).tolist()
    curves["round"] = list(range(len(owners)))
    return Layer(model, curves, len(turns))
