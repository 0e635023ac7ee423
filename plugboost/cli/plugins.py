"""``plugboost plugins``."""

from argparse import Namespace
from collections import Counter
from dataclasses import asdict

from plugboost import hookspecs, registry
from plugboost.cli.output import show_json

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
    widths = [max(map(len, column)) for column in zip(FIELDS, *rows, strict=True)]
    print("  ".join(map(str.ljust, FIELDS, widths)).rstrip())
    for entry, row in zip(ordered, rows, strict=True):
        is_shared = claims[entry.kind, entry.name] > 1
        note = f"claimed more than once: write {entry.full_name}" if is_shared else ""
        print("  ".join([*map(str.ljust, row, widths), note]).rstrip())
    for each in failures:
        print(f"\nFailed to load: {each.plugin} ({each.package} {each.version})\n  {each.reason}")
