"""A small neural network as a learner."""

from plugboost_smooth.network.learner import Network
from plugboost_smooth.network.step import Networks

__all__ = ["Network", "Networks"]
