"""What a loss's raw scores stand for: how many there are, which are shared, and their link."""

from collections.abc import Sequence

import numpy as np

from plugboost import links
from plugboost.base.checks import check_names, check_number
from plugboost.links import Link
from plugboost.links.contract import SCALES
from plugboost.table.targets import MAX_OUTPUTS

# A link is tried on these raw scores. They rise along a row, as cut-points must.
PROBE_ROWS, PROBE_RANGE = 8, (0.2, 1.0)
SUM_TOLERANCE = 1e-5  # Of probabilities. It allows for float32.


def probe_scores(n_outputs: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).uniform(*PROBE_RANGE, (PROBE_ROWS, n_outputs)))


def read_layout(
    who: str,
    link: Link | None,
    asked: int | None,
    shared: Sequence[int] | slice | None,
    y: np.ndarray,
    n_classes: int | None,
) -> tuple[Link, int, tuple[int, ...]]:
    """The link, the number of outputs and the shared ones, checked against each other.

    Args:
        who: The loss, in messages.
        link: The link that it names, if any.
        asked: The number of outputs that it asks for, if any.
    """
    link = link or (links.Softmax() if n_classes else links.Identity())
    check_names([link.scale], SCALES, f"scale of the link {link.name}")
    if not n_classes and link.gives_probabilities and type(link).predict is Link.predict:
        raise ValueError(f"{who} predicts classes: use it in BoostingClassifier.")
    n_columns = 1 if y.ndim == 1 else y.shape[1]
    usual = n_classes if n_classes and n_classes > 2 else n_columns
    needed = usual if n_classes and link.is_log_odds else link.n_outputs
    if needed and asked not in (None, needed):
        raise ValueError(
            f"{who} asks for {asked} outputs, but its {link.name} link needs n_outputs={needed}"
            + (". Give the loss a link whose probabilities fit its outputs." if n_classes else ".")
        )
    n_outputs = needed or (usual if asked is None else asked)
    check_number("The number of outputs", n_outputs, 1, MAX_OUTPUTS, integer=True)
    is_multilabel = bool(n_classes) and y.ndim == 2
    if link.is_softmax and (n_outputs == 1 or is_multilabel):
        link = links.Sigmoid()
    positions = _positions(shared, n_outputs, f"shared outputs of {who[0].lower()}{who[1:]}")
    if len(positions) == n_outputs:
        raise ValueError(f"{who} shares all its outputs, which leaves none for the learners.")
    if n_classes and positions and link.is_log_odds:
        raise ValueError(
            f"{who} has shared outputs, which the {link.name} link would take for classes. Give "
            "it a link of its own, with probabilities."
        )
    with np.errstate(all="ignore"):
        if is_multilabel:
            _check_labels(who, link, n_outputs, n_columns)
        elif n_classes:
            _check_classes(who, link, n_outputs, n_classes)
        if not (is_multilabel or (n_classes and link.is_log_odds)):
            link = _laid_out(link, int(n_outputs), positions, bool(n_classes))
    return link, int(n_outputs), positions


def _positions(given: Sequence[int] | slice | None, n_outputs: int, what: str) -> tuple[int, ...]:
    if isinstance(given, slice):
        return tuple(sorted(range(n_outputs)[given]))
    keys = [] if given is None else np.ravel(given).tolist()
    for key in keys:
        check_number(f"Each of the {what}", key, -n_outputs, n_outputs - 1, integer=True)
    return tuple(sorted({key % n_outputs for key in keys}))


def _check_labels(who: str, link: Link, n_outputs: int, n_labels: int) -> None:
    suits = n_outputs == n_labels and link.gives_probabilities and not link.ordered
    if not suits or link.predictions(probe_scores(n_outputs)).shape[1] != n_labels:
        raise ValueError(
            f"{who} has the {link.name} link, which cannot give a probability for each of "
            f"{n_labels} labels. It takes one column of classes."
        )


def _check_classes(who: str, link: Link, n_outputs: int, n_classes: int) -> None:
    problem = (
        f"{who} has the {link.name} link, which cannot give the probabilities of {n_classes} "
        "classes"
    )
    if not link.gives_probabilities or (link.is_log_odds and n_classes > 2 and not link.joint):
        raise ValueError(
            f"{problem}. A classifier needs the softmax, for two classes the sigmoid, or a link "
            "that defines probabilities."
        )
    found = link.class_probabilities(probe_scores(n_outputs))
    if found.shape[1] != n_classes:
        raise ValueError(f"{problem}: from {n_outputs} outputs it gives {found.shape[1]}.")
    if (found < -SUM_TOLERANCE).any() or (np.abs(found.sum(axis=1) - 1) > SUM_TOLERANCE).any():
        raise ValueError(f"{problem}: a row's must be positive, and add up to 1.")


def _laid_out(link: Link, n_outputs: int, shared: tuple[int, ...], classifies: bool) -> Link:
    """The link, told whether the outputs are parameters, and which of them are locations."""
    are_parameters = classifies or link.n_outputs or link.distribution is not None
    if not classifies and link.predictions(probe_scores(n_outputs)).shape[1] != n_outputs:
        are_parameters = True
    free = tuple(output for output in range(n_outputs) if output not in shared)
    if link.locations is not None:
        locations = _positions(link.locations, n_outputs, f"locations of the link {link.name}")
    elif not (are_parameters or shared):
        return link
    elif classifies and len(free) > 1:  # They may be a score for each class.
        locations = ()
    else:
        locations = free[:1] if are_parameters else free
    return link.with_layout(n_outputs if are_parameters else None, locations)
