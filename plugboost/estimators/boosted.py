"""A mix that has been boosted on the folds, and the fitted attributes of a stack of them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plugboost.ensemble import Ensemble
from plugboost.estimators.base import Fitted
from plugboost.estimators.defaults import Recipe
from plugboost.estimators.job import Job
from plugboost.explaining.background import summarise
from plugboost.objective.scores import Scores
from plugboost.training.history import measure
from plugboost.training.run import Round, Run
from plugboost.validation import stack


@dataclass(frozen=True, eq=False)
class Boosted:
    """One mix, boosted on the folds.

    Attributes:
        rounds: Those up to the best.
        held: Each fold's held-out rows, with their scores at that round.
    """

    job: Job
    recipe: Recipe
    fitted: Fitted
    rounds: Sequence[Round]
    held: list[Scores]
    is_rescored: bool = False

    @property
    def n_run(self) -> int:
        """Its rounds, those after the best included."""
        return len(self.fitted["history_"]["round"]) - 1

    @property
    def layer(self) -> stack.Layer:
        layer = stack.Layer(*(self.fitted[key] for key in ("ensemble_", "history_", "n_rounds_")))
        return layer.in_one_round() if self.recipe.replaces else layer

    def ending_as(self, run: Run) -> "Boosted":
        """Up to the best round of a `run` that repeated it, and with that one's held-out curves."""
        theirs, n_kept, model = run.curves(), len(run.learners), self.fitted["ensemble_"]
        history = {
            key: theirs[key] if key.startswith("validation") else curve[: len(theirs["round"])]
            for key, curve in self.fitted["history_"].items()
        }
        cut = {
            "ensemble_": replace(model, rounds=model.rounds[:n_kept]),
            "learners_": run.learners,
            "n_rounds_": len(run.rounds),
            "history_": history,
        }
        return replace(self, fitted=self.fitted | cut, rounds=self.rounds[: len(run.rounds)])


def stack_attributes(
    job: Job, layers: Sequence[stack.Layer], weights: np.ndarray, held: list[Scores]
) -> Fitted:
    """Those of a stack. The last entry of a watched curve is the stack's own."""
    whole, rows = stack.stack(layers, weights), job.rows
    validation = {f"validation_{key}": x for key, x in measure(held, job.watch.scorers).items()}
    for key, value in (validation | on_eval_sets(job, whole.model, held)).items():
        whole.curves[key][-1] = value
    whole.curves["seconds"][-1] = time.perf_counter() - job.watch.began
    return {
        "ensemble_": whole.model,
        "history_": whole.curves,
        "n_rounds_": whole.n_rounds,
        "learners_": [name for name in whole.curves["learner"] if name is not None],
        "background_": summarise(whole.model, rows.X, rows.targets.weight, job.plan.schema.levels),
    }


def on_eval_sets(job: Job, model: Ensemble, held: list[Scores]) -> dict[str, float]:
    """The model's own entry for each of their curves."""
    objective = held[0].objective
    found: dict[str, float] = {}
    for position, own in enumerate(job.watch.eval_sets):
        raw = model.scores(own, objective.link, job.team.n_threads)
        measured = measure([Scores.at(objective, own.targets, job.team, raw)], job.watch.scorers)
        name = f"eval{position + 1 if position else ''}"
        found |= {f"{name}_{key}": value for key, value in measured.items()}
    return found
