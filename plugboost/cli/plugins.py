"""``plugboost plugins``."""

from argparse import Namespace
from collections import Counter
from dataclasses import asdict

from plugboost import hookspecs, registry
from plugboost.cli.output import show_json, show_table

FIELDS = ("kind", "name", "package", "version")


def run(args: Namespace) -> None:
    entries, failures = registry.discover()
    kinds = list(hookspecs.HOOKS)
    ordered = sorted(entries, key=lambda entry: (kinds.index(entry.kind), entry.name))
    rows = [[getattr(entry, field) for field in FIELDS] for entry in ordered]
    if args.json:
        components = [dict(zip(FIELDS, row, strict=True)) for row in rows]
        show_json({"components": components, "failures": [asdict(each) for each in failures]})
        return
    claims = Counter((entry.kind, entry.name) for entry in entries)
    notes = [
        f"claimed more than once: write {e.full_name}" if claims[e.kind, e.name] > 1 else ""
        for e in ordered
    ]
    show_table([[*FIELDS, ""], *([*row, note] for row, note in zip(rows, notes, strict=True))])
    for each in failures:
        print(f"\nFailed to load: {each.plugin} ({each.package} {each.version})\n  {each.reason}")
