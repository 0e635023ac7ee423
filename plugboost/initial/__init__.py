"""An initial prediction from the user's ``init_estimator``, in place of the best constant."""
