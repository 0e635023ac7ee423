"""A scikit-learn estimator as a chain of searches and pipelines, which ends in its predictor."""

from typing import Any

import joblib
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from plugboost.comparison.boosters import BOOSTERS, SAME_AS, library
from plugboost.toolkit import weight_keyword


def without(estimator: Any, names: list[str]) -> Any:
    """With these parameters of its predictor left out. CatBoost cannot be cloned with a None."""
    if isinstance(estimator, Pipeline):
        return clone(estimator).set_params(
            **{estimator.steps[-1][0]: without(estimator[-1], names)}
        )
    params = estimator.get_params(deep=False)
    return type(estimator)(**{name: params[name] for name in params.keys() - names})


def weight_name(chain: list[Any]) -> Any:
    return weight_keyword(next(each for each in chain if not is_search(each)))


def params_of(estimator: Any) -> dict[str, Any]:
    """Those of a fitted estimator's predictor, as any search has chosen them."""
    while isinstance(estimator, Pipeline) or is_search(estimator):
        estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator.best_estimator_
    return estimator.get_params(deep=False)


def is_search(estimator: Any) -> bool:
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "refit"))


def chain_of(estimator: Any) -> list[Any]:
    """The estimator and what it wraps, through searches and pipelines, down to the predictor."""
    if isinstance(estimator, Pipeline):
        return [estimator, *chain_of(estimator[-1])]
    return [estimator, *(chain_of(estimator.estimator) if is_search(estimator) else ())]


def fill_in(chain: list[Any], n_threads: int, seed: int) -> None:
    """Give it the model's threads and seed, and silence, wherever the user has left them open."""
    for each in chain:
        params, wanted = each.get_params(deep=False), {}
        if each is chain[-1]:
            wanted = dict(BOOSTERS.get(library(each), {}))
            if library(each) == "catboost":  # It lists only the parameters that are set.
                wanted |= {"thread_count": n_threads, "random_state": seed}
            elif library(each) == "lightgbm":  # As by its own default.
                wanted |= {"n_jobs": min(n_threads, joblib.cpu_count(only_physical_cores=True))}
            elif {"n_jobs", "n_estimators"} <= params.keys():
                wanted |= {"n_jobs": n_threads}
        wanted |= {"random_state": seed} if "random_state" in params else {}
        for name, value in wanted.items():
            if all(params.get(alias) is None for alias in (name, *SAME_AS.get(name, ()))):
                each.set_params(**{name: value})


def end_of(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The fitted predictor inside searches and pipelines, and the table as it reaches that."""
    if isinstance(estimator, Pipeline):
        return end_of(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    return end_of(estimator.best_estimator_, X) if is_search(estimator) else (estimator, X)
