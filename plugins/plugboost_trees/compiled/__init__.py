"""The instructions that numba lacks."""
