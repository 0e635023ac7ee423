"""Compilation with numba, and the instructions that it lacks."""
