"""Trees on derived columns: statistics of categories, and numbers in combination."""
