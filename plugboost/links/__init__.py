"""Links: the contract, its basic members, and look-up by name."""

from typing import Any

from plugboost import registry
from plugboost.base.component import parse
from plugboost.links.basic import Identity, Log, Rounded, Sigmoid, Softmax
from plugboost.links.contract import Link, flat

__all__ = ["Identity", "Link", "Log", "Rounded", "Sigmoid", "Softmax", "flat", "get", "of_loss"]


def get(spec: str | Link) -> Link:
    """The link of that name, or the object itself. ``"logit"`` is another name for ``"sigmoid"``.

    No package can take over a bundled link's plain name.
    """
    if isinstance(spec, str):
        spec = "sigmoid" if spec == "logit" else spec
        if registry.claims("link", f"plugboost:{parse(spec)[0]}"):
            spec = f"plugboost:{spec.strip()}"
    link = registry.resolve("link", spec)
    if not isinstance(link, Link):
        raise TypeError(f"A link is a name or a plugboost.Link, not {spec!r}.")
    return link


def of_loss(loss: Any) -> Link | None:
    """The link that a loss names, if any. A name means that of the loss's own package first."""
    owners = [
        each for each in (loss, *type(loss).__mro__) if "link" in getattr(each, "__dict__", ())
    ]
    if not owners or owners[0].__module__ == "plugboost.losses.contract" or not loss.link:
        return None
    if isinstance(loss.link, str) and ":" not in (name := parse(loss.link)[0]):
        home = owners[0].__module__.partition(".")[0]
        for entry in registry.claims("link", name):
            if entry.cls.__module__.partition(".")[0] == home:
                return get(f"{entry.package}:{loss.link.strip()}")
    return get(loss.link)
