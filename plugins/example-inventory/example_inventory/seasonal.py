"""A weak learner for a cycle, such as the days of the week."""

from dataclasses import dataclass

import numpy as np

import plugboost as pb


def phases(X: np.ndarray, period: int) -> np.ndarray:
    """Where in the cycle the first column puts each row."""
    return np.floor(X[:, 0]).astype(np.intp) % period


@dataclass
class Profile(pb.Step):
    """A value for each output and each phase of the cycle."""

    values: np.ndarray

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.values.T[phases(X, self.values.shape[1])]

    def with_values(self, values: np.ndarray) -> "Profile":
        return Profile(values)

    def to_data(self) -> dict[str, np.ndarray]:
        return {"values": self.values}

    @classmethod
    def from_data(cls, record: pb.Record) -> "Profile":
        values = record.array("values", np.float64, (record.n_outputs, None))
        record.check(values.size > 0, "The profile is empty")
        return cls(values)


@dataclass
class Seasonal(pb.Learner):
    """Repeats every `period` steps of its first column; choose that with ``columns=``."""

    period: int = 7

    def __post_init__(self) -> None:
        pb.check_number("period", self.period, 2, 10_000, integer=True)

    def prepare(self, data: pb.Data) -> pb.Proposer:
        return PhaseMeans(phases(data.X, self.period), self.period, data.unit)


@dataclass
class PhaseMeans(pb.Proposer):
    """Each phase is a leaf, and gets a Newton step, shrunk as if by one more row."""

    phase: np.ndarray
    period: int
    penalty: np.ndarray

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        rows = slice(None) if sample.rows is None else sample.rows
        slope, curvature = (
            np.array([np.bincount(self.phase[rows], own, self.period) for own in each[rows].T])
            for each in (gradient, hessian)
        )
        values = -slope / (curvature + self.penalty[:, None])
        leaves = np.broadcast_to(self.phase[:, None], gradient.shape)
        return pb.LeafProposal(Profile(values), leaves, values)
