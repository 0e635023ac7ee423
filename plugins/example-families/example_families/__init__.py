"""Model families for plugboost. Each is a loss, and a link of the same name."""

import plugboost as pb
from example_families.beta import Beta, BetaLink
from example_families.lognormal import ZILogNormal, ZILogNormalLink
from example_families.poisson import ZIPoisson, ZIPoissonLink


@pb.hookimpl
def plugboost_losses() -> dict[str, type]:
    return {"zi_poisson": ZIPoisson, "zi_lognormal": ZILogNormal, "beta": Beta}


@pb.hookimpl
def plugboost_links() -> dict[str, type]:
    return {"zi_poisson": ZIPoissonLink, "zi_lognormal": ZILogNormalLink, "beta": BetaLink}
