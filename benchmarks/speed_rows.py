"""The rows of the speed benchmark: what is fitted, on what, by whom, and how it is scored."""

import json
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

Contenders = dict[str, Callable[..., Any]]

LARGE, SMALL, LARGE_ROWS = "from 3,000 rows", "smaller", 3000
ONE_THREAD_ROWS = 12_000  # On fewer rows, a peer may be quicker without its threads.


@dataclass
class Row:
    """`data` gives ``(X, y)``, whose last fifth is the test set.

    With `equal_loss`, a peer counts only if its test loss is about as low as ours.
    """

    name: str
    data: Callable[[], tuple[Any, np.ndarray]]
    contenders: Contenders
    loss: Callable[[Any, Any, np.ndarray], float]
    fit_params: dict[str, Callable[[Any], dict[str, Any]]] = field(default_factory=dict)
    group: str = "other"
    equal_loss: bool = False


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
    X = sparse.csr_matrix(sparse.random_array((50_000, 10_000), density=0.005, rng=rng))
    return X, X @ (rng.normal(size=10_000) * (rng.random(10_000) < 0.03)) + rng.normal(
        0, 0.3, 50_000
    )


def ranking_data() -> tuple[np.ndarray, np.ndarray]:
    X, y = synthetic(100_000, 28, "number")
    query = np.arange(len(y), dtype=np.float32) // 25
    return np.column_stack([X, query]), np.digitize(y, [0, 0.8, 1.4, 2])


def real(path: Path, classify: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """Shuffled, with the plain column names that every library takes."""
    frame = pd.read_parquet(path).sample(frac=1, random_state=0)
    y, X = frame["target"], frame.drop(columns=["target", "fold"], errors="ignore")
    X = X.set_axis([f"x{i}" for i in range(X.shape[1])], axis=1)
    return X, np.unique(y, return_inverse=True)[1] if classify else y.to_numpy(float)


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


def with_modes(contenders: Contenders, n_rows: int) -> Contenders:
    """The peers in each of their ordinary modes. Left to choose, LightGBM spends time on trials."""
    ours, lightgbm_, *_ = contenders.values()
    found = {
        "plugboost": ours,
        "lightgbm, by row": partial(lightgbm_, force_row_wise=True),
        "lightgbm, by column": partial(lightgbm_, force_col_wise=True),
    } | {name: contenders[name] for name in list(contenders)[2:]}
    if n_rows < ONE_THREAD_ROWS:
        found |= {f"{n}, 1 thread": partial(found[n], n_jobs=1) for n in list(found)[1:4]}
    return found


def against_lightgbm(loss: Any, **theirs: Any) -> Contenders:
    return {
        "plugboost": partial(pb.BoostingRegressor, loss),
        "lightgbm": partial(lightgbm.LGBMRegressor, verbose=-1, force_row_wise=True, **theirs),
    }


def scored_by(per_row: Callable[..., Any]) -> Callable[[Any, Any, np.ndarray], float]:
    return lambda model, X, y: float(np.mean(per_row(y, model.predict(X))))


def log_loss(model: Any, X: Any, y: np.ndarray) -> float:
    return float(metrics.log_loss(y, model.predict_proba(X), labels=model.classes_))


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


def real_rows(folders: list[Path]) -> Iterator[Row]:
    """Every set of the folders, by size. What is not a classification has squared error."""
    rows = {}
    for folder in folders:
        for name, about in json.loads((folder / "index.json").read_text()).items():
            classify = about["task"] in ("binary", "multiclass")
            data = partial(real, folder / f"{name}.parquet", classify)
            X, y = data()
            contenders = peers(classify, n_classes=y.max() + 1 if classify else 0)
            if any(X[column].nunique() > 255 for column in X.select_dtypes("category")):
                del contenders["sklearn"]  # It refuses so many levels.
            label, loss = f"{name} {len(X):,}×{X.shape[1]}", log_loss if classify else squared
            group = LARGE if len(X) >= LARGE_ROWS else SMALL
            rows[len(X), name] = Row(label, data, with_modes(contenders, len(X)), loss, group=group)
    return (rows[key] for key in sorted(rows))


def fastest_modes(classify: bool) -> Contenders:
    """Our `gradient` sampler, against LightGBM's quantised gradients and GOSS."""
    ours, theirs, *_ = peers(classify).values()
    quantised, goss = {"use_quantized_grad": True}, {"data_sample_strategy": "goss"}
    return {
        "plugboost": partial(ours, sampler="gradient", row_sampling=0.2),
        "lightgbm, quantised by row": partial(theirs, force_row_wise=True, **quantised),
        "lightgbm, quantised by column": partial(theirs, force_col_wise=True, **quantised),
        "lightgbm, GOSS": partial(theirs, force_col_wise=True, **goss),
        "lightgbm, both": partial(theirs, force_col_wise=True, **goss, **quantised),
    }


def fit_rows() -> Iterator[Row]:
    for name, n_rows, width, kind in [
        ("L2, 100k×28", 10**5, 28, "number"),
        ("log loss, 100k×28", 10**5, 28, "class"),
        ("L2, 1M×28", 10**6, 28, "number"),
        ("log loss, 100k×200", 10**5, 200, "class"),
    ]:
        data, classify = partial(synthetic, n_rows, width, kind), kind == "class"
        loss = log_loss if classify else squared
        yield Row(name, data, with_modes(peers(classify), n_rows), loss)
        if n_rows * width > 10**7:
            yield Row(f"{name}, sampled", data, fastest_modes(classify), loss, equal_loss=True)
    numbers = partial(synthetic, 10**5, 28, "number")
    yield Row("255 leaves", numbers, with_modes(peers(False, leaves=255), 10**5), squared)
    halves = with_modes(peers(False, share=0.5), 10**5)
    yield Row("half the rows and columns", numbers, halves, squared)
    absolute = scored_by(lambda y, pred: abs(y - pred))
    yield Row("L1", numbers, against_lightgbm("l1", objective="l1"), absolute)
    quantile = against_lightgbm("quantile(alpha=0.9)", objective="quantile", alpha=0.9)
    yield Row("quantile", numbers, quantile, scored_by(pinball))
    counts, poisson = (
        partial(synthetic, 10**5, 28, "count"),
        against_lightgbm("poisson", objective="poisson", poisson_max_delta_step=1e-9),
    )
    yield Row("Poisson", counts, poisson, scored_by(metrics.mean_poisson_deviance))
    rankers = {
        "plugboost": partial(pb.BoostingRanker, group=28),
        "lightgbm": partial(
            lightgbm.LGBMRanker, verbose=-1, force_row_wise=True, ignore_column="28"
        ),
    }
    sizes = {"lightgbm": lambda y: {"group": np.full(len(y) // 25, 25)}}
    yield Row("ranking", ranking_data, rankers, one_less_ndcg, sizes)
    same = against_lightgbm(asymmetric_objective, objective=asymmetric_objective)
    cost = scored_by(lambda y, pred: asymmetric_objective(y, pred)[0] * (pred - y))
    yield Row("numpy (grad, hess)", numbers, same, cost)
    for name, value, theirs in [
        ("pinball", pinball, {"objective": "quantile", "alpha": 0.9}),
        ("pseudo-Huber", pseudo_huber, {"objective": pseudo_huber_objective}),
    ]:
        both = against_lightgbm(value, **theirs)
        yield Row(f"value-only {name}", numbers, both, scored_by(value))
    yield Row("sparse 40k×10k", sparse_data, against_lightgbm(None), squared)
    generic = {
        "plugboost": partial(
            pb.BoostingRegressor, base_estimator=tree.DecisionTreeRegressor(max_depth=3)
        ),
        "sklearn": ensemble.GradientBoostingRegressor,
    }
    yield Row(
        "scikit-learn tree, 5k×20",
        partial(synthetic, 5000, 20, "number"),
        generic,
        squared,
    )
