"""Plots, with matplotlib. Each draws on `ax`, or in a new figure, and returns the axes."""

from plugboost.plots.columns import explanation, importance
from plugboost.plots.curves import learning_curves, loss

__all__ = ["explanation", "importance", "learning_curves", "loss"]
