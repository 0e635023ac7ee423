"""The migration of skops archives from release 0.1.0, which may hold a model inside a model."""

import io
import json
import zipfile
from typing import Any

from plugboost import registry

SCHEMA = "schema.json"


def migrated(archive: bytes) -> bytes:
    """With each link as today's class of that name. It was a record of functions that are gone."""
    with zipfile.ZipFile(io.BytesIO(archive)) as old:
        stored = old.read(SCHEMA)
        if (schema := json.loads(stored, object_hook=_with_link)) == json.loads(stored):
            return archive
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as new:
            for name in old.namelist():
                new.writestr(name, json.dumps(schema) if name == SCHEMA else old.read(name))
    return content.getvalue()


def _with_link(node: dict[str, Any]) -> dict[str, Any]:
    if (node.get("__module__"), node.get("__class__")) != ("plugboost.links", "Link"):
        return node
    name = json.loads(node["content"]["content"]["name"]["content"])
    # Only a bundled one, so the trust given to Link carries over.
    kind = registry.find("link", f"plugboost:{name}").cls
    empty = {key: value for key, value in node.items() if key != "content"}
    return empty | {"__module__": kind.__module__, "__class__": kind.__name__}
