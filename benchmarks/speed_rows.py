"""The rows of the speed benchmark: what is fitted, on what, by whom, and how it is scored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse
from sklearn import ensemble, metrics, tree

import plugboost as pb

Contenders = dict[str, Callable[[], Any]]


@dataclass
class Row:
    """`data` gives ``(X, y)``, whose last fifth is the test set."""

    name: str
    target: float
    data: Callable[[], tuple[Any, np.ndarray]]
    contenders: Contenders
    loss: Callable[[Any, Any, np.ndarray], float]
    fit_params: dict[str, Callable[[Any], dict[str, Any]]] = field(default_factory=dict)


def synthetic(n_train: int, width: int, kind: str, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Normal columns; the signal is a sum of curves and products of up to 20 of them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_train * 5 // 4, width), dtype=np.float32)
    used = rng.permutation(width)[:20]
    signal = np.zeros(len(X))
    for i, (a, b) in enumerate(zip(used, np.roll(used, 1), strict=True)):
        signal += rng.normal() * [X[:, a], np.sin(2 * X[:, a]), X[:, a] * X[:, b]][i % 3]
    signal /= signal.std()
    if kind == "count":
        return X, rng.poisson(np.exp(np.tanh(signal))).astype(float)
    y = signal + 0.5 * rng.normal(size=len(X))
    return X, (y > 0).astype(int) if kind == "class" else y


def sparse_data() -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(sparse.random_array((125_000, 10_000), density=0.005, rng=rng))
    return X, X @ (rng.normal(size=10_000) * (rng.random(10_000) < 0.03)) + rng.normal(
        0, 0.3, 125_000
    )


def ranking_data() -> tuple[np.ndarray, np.ndarray]:
    X, y = synthetic(100_000, 28, "number")
    query = np.arange(len(y), dtype=np.float32) // 25
    return np.column_stack([X, query]), np.digitize(y, [0, 0.8, 1.4, 2])


def real(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_parquet(path).sample(frac=1, random_state=0)
    y = frame.pop("target")
    return frame, (y.cat.codes if y.dtype == "category" else y).to_numpy()


def peers(classify: bool, leaves: int = 31, share: float = 1.0, n_classes: int = 2) -> Contenders:
    """All four libraries with 100 trees, 255 bins and the steps of LightGBM at a rate of 0.1."""
    # Beside LightGBM's, scikit-learn's softmax has a smaller hessian, and XGBoost's twice that.
    rate, doubling = (0.1 * (1 - 1 / n_classes), 2) if n_classes > 2 else (0.1, 1)
    kind = "Classifier" if classify else "Regressor"
    found = {
        "plugboost": partial(
            getattr(pb, f"Boosting{kind}"),
            base_estimator=f"tree(max_leaves={leaves})",
            row_sampling=share,
            col_sampling=share,
            random_state=0,
        ),
        "lightgbm": partial(
            getattr(lightgbm, f"LGBM{kind}"),
            num_leaves=leaves,
            subsample=share,
            subsample_freq=int(share < 1),
            colsample_bytree=share,
            verbose=-1,
        ),
        "xgboost": partial(
            getattr(xgboost, f"XGB{kind}"),
            n_estimators=100,
            learning_rate=doubling * rate,
            tree_method="hist",
            grow_policy="lossguide",
            max_depth=0,
            max_leaves=leaves,
            max_bin=255,
            subsample=share,
            colsample_bytree=share,
            enable_categorical=True,
        ),
    }
    if share == 1:  # scikit-learn's booster does not sample rows.
        booster = getattr(ensemble, f"HistGradientBoosting{kind}")
        found["sklearn"] = partial(
            booster, learning_rate=rate, max_leaf_nodes=leaves, early_stopping=False
        )
    return found


def against_lightgbm(loss: Any, **theirs: Any) -> Contenders:
    return {
        "plugboost": partial(pb.BoostingRegressor, loss),
        "lightgbm": partial(lightgbm.LGBMRegressor, verbose=-1, **theirs),
    }


def scored_by(per_row: Callable[..., Any]) -> Callable[[Any, Any, np.ndarray], float]:
    return lambda model, X, y: float(np.mean(per_row(y, model.predict(X))))


def log_loss(model: Any, X: Any, y: np.ndarray) -> float:
    return float(metrics.log_loss(y, model.predict_proba(X)))


def one_less_ndcg(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    scores = model.predict(X).reshape(-1, 25)
    return 1 - float(metrics.ndcg_score(2.0 ** y.reshape(-1, 25) - 1, scores, k=10))


def pinball(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    return np.maximum(0.9 * (y - raw), 0.1 * (raw - y))


def pseudo_huber(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    return np.sqrt(1 + (raw - y) ** 2) - 1


def pseudo_huber_objective(y: np.ndarray, raw: np.ndarray) -> Any:
    root = np.sqrt(1 + (raw - y) ** 2)
    return (raw - y) / root, 1 / (root * root * root)


def asymmetric_objective(y: np.ndarray, raw: np.ndarray) -> Any:
    weight = np.where(raw < y, 3.0, 1.0)
    return weight * (raw - y), weight


squared = scored_by(lambda y, pred: (y - pred) ** 2)


def fit_rows(folder: Path | None) -> Iterator[Row]:
    shapes = {
        "5k×20": (5000, 20),
        "100k×28": (10**5, 28),
        "1M×28": (10**6, 28),
        "100k×200": (10**5, 200),
    }
    for name, shape in shapes.items():
        yield Row(f"L2, {name}", 2, partial(synthetic, *shape, "number"), peers(False), squared)
        yield Row(
            f"log loss, {name}", 2, partial(synthetic, *shape, "class"), peers(True), log_loss
        )
    sets = {"adult": 2, "flights": 0, "ames": 0, "letter": 26} if folder else {}
    for name, n_classes in sets.items():
        data = partial(real, folder / f"{name}.parquet")
        contenders = peers(n_classes > 0, n_classes=n_classes)
        yield Row(name, 2, data, contenders, log_loss if n_classes else squared)
    numbers = partial(synthetic, 10**5, 28, "number")
    yield Row("255 leaves", 2, numbers, peers(False, leaves=255), squared)
    yield Row("half the rows and columns", 2, numbers, peers(False, share=0.5), squared)
    absolute = scored_by(lambda y, pred: abs(y - pred))
    yield Row("L1", 2, numbers, against_lightgbm("l1", objective="l1"), absolute)
    quantile = against_lightgbm("quantile(alpha=0.9)", objective="quantile", alpha=0.9)
    yield Row("quantile", 2, numbers, quantile, scored_by(pinball))
    counts, poisson = (
        partial(synthetic, 10**5, 28, "count"),
        against_lightgbm("poisson", objective="poisson", poisson_max_delta_step=1e-9),
    )
    yield Row("Poisson", 2, counts, poisson, scored_by(metrics.mean_poisson_deviance))
    rankers = {
        "plugboost": partial(pb.BoostingRanker, group=28),
        "lightgbm": partial(lightgbm.LGBMRanker, verbose=-1, ignore_column="28"),
    }
    sizes = {"lightgbm": lambda y: {"group": np.full(len(y) // 25, 25)}}
    yield Row("ranking", 2, ranking_data, rankers, one_less_ndcg, sizes)
    same = against_lightgbm(asymmetric_objective, objective=asymmetric_objective)
    cost = scored_by(lambda y, pred: asymmetric_objective(y, pred)[0] * (pred - y))
    yield Row("numpy (grad, hess)", 2, numbers, same, cost)
    for name, value, theirs in [
        ("pinball", pinball, {"objective": "quantile", "alpha": 0.9}),
        ("pseudo-Huber", pseudo_huber, {"objective": pseudo_huber_objective}),
    ]:
        both = against_lightgbm(value, **theirs)
        yield Row(f"value-only {name}", 1, numbers, both, scored_by(value))
    yield Row("sparse 100k×10k", 1, sparse_data, against_lightgbm(None), squared)
    generic = {
        "plugboost": partial(
            pb.BoostingRegressor, base_estimator=tree.DecisionTreeRegressor(max_depth=3)
        ),
        "sklearn": ensemble.GradientBoostingRegressor,
    }
    yield Row(
        "scikit-learn tree, 5k×20",
        1 / 1.1,
        partial(synthetic, 5000, 20, "number"),
        generic,
        squared,
    )
