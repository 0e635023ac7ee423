"""Losses: the contract, its basic members, and the other forms that ``loss=`` takes."""

from plugboost.losses.basic import L1, L2, CrossEntropy
from plugboost.losses.contract import Loss
from plugboost.losses.functions import from_function, from_native
from plugboost.losses.starboost import L1Loss, L2Loss, LogLoss

__all__ = [
    "L1",
    "L2",
    "CrossEntropy",
    "L1Loss",
    "L2Loss",
    "LogLoss",
    "Loss",
    "from_function",
    "from_native",
]
