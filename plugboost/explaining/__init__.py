"""What each column does: for one prediction, and for the model as a whole."""
