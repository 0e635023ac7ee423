"""From the user's table to matrices and targets."""
