"""scikit-learn's linear models as weak learners whose steps are plain coefficients."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.rows import FoldRows
from plugboost_smooth.shapley import additive
from plugboost_smooth.steps import add_up, read_coefficients

# These predict ``X @ coef_ + intercept_``. Generalised linear models do not; a subclass may not.
CLAIMED = """ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso
LassoCV LassoLars LassoLarsCV LassoLarsIC LinearRegression OrthogonalMatchingPursuit
OrthogonalMatchingPursuitCV QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor"""


@dataclass(eq=False)
class Coefficients(pb.Step):
    """``X @ coef + intercept``. `mean` is as `Expansion.mean`, for each column."""

    mean: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray

    @serial_blas()
    def predict(self, X: Any) -> np.ndarray:
        return X @ self.coef + self.intercept

    @classmethod
    def pack(cls, steps: Sequence[Any], scales: Sequence[np.ndarray]) -> Sequence[pb.Step]:
        return [cls(steps[0].mean, *add_up(list(zip(steps, scales, strict=True))))]

    def contributions(self, X: Any, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = additive(X, self.mean, self.coef, np.arange(X.shape[1]), X.shape[1])
        return values, self.intercept + self.mean @ self.coef

    def reads(self) -> np.ndarray:
        return np.flatnonzero(self.coef.any(axis=1))

    def pieces(self) -> Iterator[pb.Piece]:
        def line(column: int, X: np.ndarray) -> np.ndarray:
            return (X - self.mean[column]) * self.coef[column]

        yield pb.Piece.constant(self.intercept + self.mean @ self.coef)
        for column in self.reads().tolist():
            yield pb.Piece([column], [np.zeros(0)], partial(line, column), self.coef[[column]])

    def to_onnx(self, graph: "pb.Graph", X: str) -> str:
        return graph.op("Add", graph.op("MatMul", X, self.coef), self.intercept)

    def to_data(self) -> dict[str, Any]:
        return {"mean": self.mean, "coef": self.coef, "intercept": self.intercept}

    @classmethod
    def from_data(cls, record: "pb.Record") -> pb.Step:
        mean = record.array("mean", np.float64, (record.n_columns,))
        return cls(mean, *read_coefficients(record, len(mean)))


class LinearModel(pb.EstimatorLearner):
    """Fits a clone of a linear model each round, and keeps only its coefficients."""

    flexible = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.takes |= {"interactions"}  # No two columns ever meet in it.

    @staticmethod
    def claims(estimator: Any) -> bool:
        name, module = type(estimator).__name__, sys.modules.get("sklearn.linear_model")
        return name in CLAIMED.split() and type(estimator) is getattr(module, name, None)

    def proposal(self, step: pb.EstimatorStep, data: pb.Data) -> pb.Proposal:
        coef = np.zeros((data.X.shape[1], len(step.estimators)))
        used = slice(None) if step.columns is None else step.columns
        coef[used] = np.column_stack([np.ravel(e.coef_) for e in step.estimators])
        intercept = np.hstack([e.intercept_ for e in step.estimators]).astype(np.float64)
        rows = FoldRows(data)
        with serial_blas():
            mean = np.zeros(len(coef)) if rows.is_tiny else data.X.T @ (rows.capped / rows.count)
        plain = Coefficients(mean, coef * step.factor, intercept * step.factor)
        return pb.Proposal(plain, plain.predict(data.X))
