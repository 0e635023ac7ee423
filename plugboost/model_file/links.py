"""A link in a file: its registered name, and what gives raw scores where its package is absent."""

import warnings
from typing import Any, NoReturn

import numpy as np

from plugboost import links, registry
from plugboost.base.component import parse
from plugboost.links import Link
from plugboost.model_file.parameters import as_text
from plugboost.model_file.record import Record
from plugboost.objective.layout import probe_scores

UNREGISTERED = "unregistered:"  # In place of a package.
MAX_SHOWN = 200  # Characters of a name from a file, in a message.


class MissingLinkError(ImportError, ValueError):
    """A model needs a link that is not at hand."""


class MissingLink(Link):
    """Stands for a link that is not installed. It places offsets, and refuses all else."""

    def __init__(self, text: str) -> None:
        self.text = text

    @property
    def name(self) -> str:
        return self.text.partition("(")[0].rpartition(":")[2][:MAX_SHOWN]

    def predict(self, *_: Any) -> NoReturn:
        package = self.text.partition(":")[0][:MAX_SHOWN]
        failures = [f" ({f.reason})" for f in registry.discover()[1] if f.package == package]
        fix = (
            f"is from the package {package!r}, which is not installed, is too old, or failed to "
            f"load{''.join(failures)}. Install {package}, and load the model again"
        )
        if self.text.startswith(UNREGISTERED):
            fix = "was code, which a model file does not hold. Give it again, as model.link_"
        raise MissingLinkError(f"The model's link {self.name!r} {fix}. predict_raw works as it is.")

    distribution = probabilities = inverse = to_onnx = predict  # type: ignore[assignment]


def link_text(link: Link, n_outputs: int) -> str:
    """``package:name``, with any keywords. The bundled links keep their plain names."""
    if isinstance(link, MissingLink):
        return link.text
    if (text := as_text(link)) is None:
        warnings.warn(
            f"The link {link.name} is not registered in plugboost_links, or has parameters that "
            "are no literals. The saved model will give only raw scores, until it is given that "
            "link again as model.link_.",
            stacklevel=5,
        )
        return UNREGISTERED + type(link).__name__
    raw, again = probe_scores(n_outputs), links.get(text)
    with np.errstate(all="ignore"):
        if not np.array_equal(again.predictions(raw), link.predictions(raw), equal_nan=True):
            raise ValueError(
                f"The model was not saved: its link {link.name} has state beyond its constructor's "
                "arguments, which a file would lose."
            )
    return text.removeprefix("plugboost:").removesuffix("()")


def read_link(text: str) -> Link:
    name = parse(text)[0]
    return (
        MissingLink(text) if ":" in name and not registry.claims("link", name) else links.get(text)
    )


def write_layout(link: Link) -> dict[str, Any]:
    locations = None if link.locations is None else np.array(link.locations, np.int64)
    return {"parameters": bool(link.n_outputs), "locations": locations}


def read_layout(link: Link, record: Record) -> Link:
    """The link, with what `write_layout` kept of the loss that it served."""
    locations = None
    if record.has("locations"):
        locations = tuple(record.indices("locations", record.n_outputs).tolist())
    return link.with_layout(record.n_outputs if record.get("parameters", bool) else None, locations)
