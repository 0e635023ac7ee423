"""Compare models with other libraries, on the same folds and the same loss."""

from plugboost.comparison.backend import Backend, Fitted
from plugboost.comparison.custom import RowObjective
from plugboost.comparison.result import Comparison
from plugboost.comparison.run import compare
from plugboost.comparison.task import Part, Settings, Task

__all__ = ["Backend", "Comparison", "Fitted", "Part", "RowObjective", "Settings", "Task", "compare"]
