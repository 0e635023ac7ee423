"""``plugboost check``."""

from argparse import Namespace
from inspect import isfunction
from typing import Any

import plugboost as pb
from plugboost import testing
from plugboost.cli.code import component
from plugboost.cli.output import show_json, tell
from plugboost.toolkit import parse

# For each kind: its contract, and its battery.
KINDS: dict[str, tuple[type, Any]] = {
    "loss": (pb.Loss, testing.check_loss),
    "learner": (pb.Learner, testing.check_learner),
    "line searcher": (pb.LineSearcher, testing.check_line_searcher),
    "metric": (pb.Metric, testing.check_metric),
    "sampler": (pb.Sampler, testing.check_sampler),
}


def run(args: Namespace) -> int:
    subject = component(args.name)
    results = []
    for kind in [args.kind.replace("-", " ")] if args.kind else _kinds_of(subject):
        try:
            passed, failure = KINDS[kind][1](subject), None
        except testing.CheckFailure as error:
            passed, failure = [], str(error)
        results.append({"kind": kind, "name": args.name, "passed": passed, "failure": failure})
        if not args.json:
            lines = [f"ok: {line}" for line in passed]
            print(failure or "\n".join([*lines, f"The {kind} {args.name} passes."]))
    if args.json:
        show_json(results)
    if failed := [result["kind"] for result in results if result["failure"]]:
        may_be_metric = isfunction(subject) and not args.kind
        hint = " If it is a metric, give --kind metric." if may_be_metric else ""
        tell(f"plugboost: error: The {failed[0]} {args.name} fails its checks.{hint}")
    return int(bool(failed))


def _kinds_of(subject: Any) -> list[str]:
    """Every kind that has this name; for an object, the contract that it meets."""
    if not isinstance(subject, str):
        met = [kind for kind, (contract, _) in KINDS.items() if isinstance(subject, contract)]
        return met or ["learner" if hasattr(subject, "fit") else "loss"]
    name = parse(subject)[0]
    entries = [entry for kind in KINDS for entry in pb.registry.entries(kind)]
    kinds = [entry.kind for entry in entries if name in (entry.name, entry.full_name)]
    if not kinds:
        note = "".join(
            f" The plugin {failure.plugin!r} failed to load ({failure.reason})."
            for failure in pb.registry.discover()[1]
        )
        what = "loss, learner, line searcher, metric or sampler"
        pb.check_names([name], [entry.name for entry in entries], what, note)
    return list(dict.fromkeys(kinds))
