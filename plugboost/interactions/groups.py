"""Groups of features. A model is a sum of functions that each read one group."""

import numbers
from collections.abc import Iterable, Mapping, Sequence

from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator

from plugboost.base.checks import check_number
from plugboost.init import ConstantEstimator
from plugboost.learners.estimator import as_learner, learner_name
from plugboost.links import Link
from plugboost.table.schema import Schema, as_keys

Interactions = int | Iterable[Iterable[str | int]] | None
Groups = list[tuple[int, ...]]  # Those of two or more features. Any feature may also act alone.


def read_groups(interactions: object, schema: Schema) -> Groups | None:
    """The groups that the parameter names. A number names none: its pairs are chosen later."""
    if interactions is None:
        return None
    if isinstance(interactions, numbers.Number):
        check_number("interactions", interactions, 0, integer=True)
        return []
    given = interactions.tolist() if hasattr(interactions, "tolist") else interactions
    if not _is_list(given) or not all(map(_is_list, as_keys(given))):
        raise TypeError(
            "interactions must be None, a number of pairs, or a list of lists of columns such as "
            f"[['age', 'region']], not {interactions!r}."
        )
    found = (
        {
            schema.feature(key, "interactions")
            for key in as_keys(own if hasattr(own, "tolist") else [*own])
        }
        for own in as_keys(given)
    )
    return list(dict.fromkeys(tuple(sorted(own)) for own in found if len(own) > 1))


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def covers(groups: Groups, others: Sequence[Sequence[int]]) -> bool:
    """Whether each of the `others` is a single feature, or lies within one of the `groups`."""
    return all(len(own) < 2 or any({*own} <= {*group} for group in groups) for own in others)


def check_init(init: object, link: Link) -> None:
    """Refuse an ``init_estimator`` that could let any columns meet."""
    if init is None or isinstance(init, ConstantEstimator | DummyRegressor | DummyClassifier):
        return
    is_plain = not isinstance(init, FrozenEstimator) and not hasattr(init, "predict_proba")
    if not (is_plain and link.is_identity and "interactions" in as_learner(init).takes):
        raise ValueError(
            f"init_estimator {learner_name(init)} cannot honour interactions. Only a constant can, "
            "or an unfitted linear model under the identity link. Put it in base_estimator, or "
            "give its predictions as an offset."
        )
