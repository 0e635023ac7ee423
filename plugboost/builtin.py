"""The core's own components, registered as any plugin's are."""

from plugboost import line_searchers, links, losses, samplers, selectors
from plugboost.hookspecs import hookimpl


@hookimpl
def plugboost_losses() -> dict[str, type]:
    return {"l2": losses.L2, "l1": losses.L1, "log_loss": losses.CrossEntropy}


@hookimpl
def plugboost_links() -> dict[str, type]:
    return {
        "identity": links.Identity,
        "log": links.Log,
        "rounded": links.Rounded,
        "sigmoid": links.Sigmoid,
        "softmax": links.Softmax,
    }


@hookimpl
def plugboost_line_searchers() -> dict[str, type]:
    return {
        "none": line_searchers.NoSearch,
        "newton": line_searchers.Newton,
        "scalar": line_searchers.Scalar,
        "leaf": line_searchers.Leaf,
    }


@hookimpl
def plugboost_selectors() -> dict[str, type]:
    return {
        "held_out": selectors.HeldOut,
        "train": selectors.Train,
        "cycle": selectors.Cycle,
        "random": selectors.Random,
    }


@hookimpl
def plugboost_samplers() -> dict[str, type]:
    return {"uniform": samplers.Uniform, "gradient": samplers.Gradient}
