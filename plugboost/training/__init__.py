"""All that surrounds the loop: reading the input, making folds, watching and stopping."""
