"""Plots, with matplotlib. Each draws on `ax`, or in a new figure, and returns the axes."""

from plugboost.plots.columns import explanation, importance
from plugboost.plots.curves import learning_curves, loss
from plugboost.plots.learners import contributions, mix
from plugboost.plots.lift import actual_vs_expected
from plugboost.plots.tables import term, terms

__all__ = [
    "actual_vs_expected",
    "contributions",
    "explanation",
    "importance",
    "learning_curves",
    "loss",
    "mix",
    "term",
    "terms",
]
