"""Weak learners: the contract, the steps that they make, and any regressor as one."""

from plugboost.learners.contract import Data, LeafProposal, Learner, Proposal, Proposer, Sample

__all__ = ["Data", "LeafProposal", "Learner", "Proposal", "Proposer", "Sample"]
