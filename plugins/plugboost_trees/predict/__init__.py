"""What fitted trees compute: leaves, scores and Shapley values."""
