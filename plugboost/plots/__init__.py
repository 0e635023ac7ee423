"""Plots, with matplotlib. Each draws on `ax`, or in a new figure, and returns the axes."""

from plugboost.plots.columns import explanation, importance
from plugboost.plots.curves import learning_curves, loss
from plugboost.plots.learners import contributions, mix

__all__ = ["contributions", "explanation", "importance", "learning_curves", "loss", "mix"]
