"""``plugboost fit``."""

import math
from argparse import Namespace
from collections import Counter

from plugboost.cli.output import check_destination, show_json
from plugboost.cli.setup import read_setup

RECORDED = ("separator", "encoding", "quote", "decimal", "thousands", "missing", "forms")


def run(args: Namespace) -> None:
    if args.out.suffix.lower() == ".onnx":
        raise ValueError(
            "fit writes a model file, not ONNX. Export it with pb.load(...).to_onnx()."
        )
    check_destination(args.out, args.file)
    setup = read_setup(args.file, args.file.read_bytes(), args)
    model = setup.model.fit(setup.X, setup.y, sample_weight=setup.weight)
    model.metadata_ = {"reading": {flag: getattr(args, flag) for flag in RECORDED}}
    model.save(args.out)
    scores = {
        name: float(curve[model.n_rounds_])
        for name, curve in model.history_.items()
        if name.startswith(("train_", "validation_")) and math.isfinite(curve[model.n_rounds_])
    }
    steps = Counter(model.learners_)
    if args.json:
        summary = {"model": str(args.out), "task": setup.task, "rows": len(setup.y)}
        summary |= {"features": model.schema_.names, "rounds": model.n_rounds_}
        show_json(summary | {"learners": steps, "scores": scores})
        return
    kinds = Counter(name.partition("(")[0] for name in model.learners_).most_common()
    dropped = model.n_rounds_ - len(model.learners_)
    mix = ", ".join(f"{n} {name}" for name, n in [*kinds, ("dropped", dropped)] if n)
    print(f"Wrote {args.out}: {model.n_rounds_} rounds ({mix or 'a constant'}).")
    print(", ".join(f"{name.replace('_', ' ', 1)} {score:.6g}" for name, score in scores.items()))
