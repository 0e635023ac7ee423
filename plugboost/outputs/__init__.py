"""Outputs that are not all learned alike: held to some learners, constrained, or shared by rows."""
