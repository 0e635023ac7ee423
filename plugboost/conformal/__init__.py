"""Intervals and sets of classes that cover as often as they say, by conformal prediction."""

from plugboost.conformal.calibrating import Calibration, on_folds, on_rows, predict

__all__ = ["Calibration", "on_folds", "on_rows", "predict"]
