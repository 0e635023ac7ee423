"""Which columns may meet in a model: the parameter ``interactions``."""
