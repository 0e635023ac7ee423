"""From whatever ``eval_metric`` holds to a `Scorer`."""
