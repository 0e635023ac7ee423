"""Symmetric trees, which ask the same question of every node of a level."""
