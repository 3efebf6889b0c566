"""scikit-learn's transformers of numbers, as functions of a traced matrix.

Each repeats its step's `transform` from the public attributes, in the same order of
operations, so that a later step with a jump, such as a bin's edge, sees the same value.
"""

import warnings
from collections.abc import Callable
from copy import copy

import numpy as np
import pandas as pd
from sklearn import decomposition, neighbors, preprocessing, random_projection
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfTransformer

from skimbal._utils.arrays import Matrix, to_dense
from skimbal.discriminant import FisherDiscriminant
from skimbal.onnx._columns import NUMBERS, feature_names
from skimbal.onnx._tracer import Tensor, take

_EPS = float(np.finfo(np.float64).eps)


def unsupported(
    step: object, problem: str, remedy: str = "Change or remove that step"
) -> ValueError:
    """Return the error for a step whose answers a graph could not be sure to give."""
    return ValueError(
        f"{type(step).__name__} cannot be exported to ONNX, since it {problem}. "
        f"{remedy}, or serve the model with joblib."
    )


def probe(step: BaseEstimator, cells: np.ndarray) -> Matrix:
    """Ask a fitted step for its answers to some made-up rows."""
    names = feature_names(step)
    rows = cells if names is None else pd.DataFrame(cells, None, names, cells.dtype)
    with warnings.catch_warnings(action="ignore"):
        return step.transform(rows)


def _columns(x: Tensor) -> list[Tensor]:
    """Split a matrix into columns of shape (rows,)."""
    return [x[:, j] for j in range(x.shape[1])]


def _stack(columns: list[Tensor]) -> Tensor:
    return np.concatenate([np.reshape(column, (-1, 1)) for column in columns], 1)


def _clip(x: Tensor, low: float, high: float) -> Tensor:
    # Whether ONNX Runtime's Min and Max keep a NaN depends on its version.
    return np.where(x < low, float(low), np.where(x > high, float(high), x))


# Scaling


def _standard_scale(step: preprocessing.StandardScaler, x: Tensor) -> Tensor:
    x = x - step.mean_ if step.with_mean else x
    return x / step.scale_ if step.with_std else x


def _robust_scale(step: preprocessing.RobustScaler, x: Tensor) -> Tensor:
    x = x - step.center_ if step.with_centering else x
    return x / step.scale_ if step.with_scaling else x


def _min_max_scale(step: preprocessing.MinMaxScaler, x: Tensor) -> Tensor:
    x = x * step.scale_ + step.min_
    return _clip(x, *step.feature_range) if step.clip else x


def _max_abs_scale(step: preprocessing.MaxAbsScaler, x: Tensor) -> Tensor:
    x = x / step.scale_
    return _clip(x, -1, 1) if step.clip else x


def _normalize(step: preprocessing.Normalizer, x: Tensor) -> Tensor:
    return _divide_by_norm(x, step.norm, negligible=10 * _EPS)


def _divide_by_norm(x: Tensor, norm: str, negligible: float) -> Tensor:
    if norm == "l2":
        norms = np.sqrt(np.sum(x * x, 1))
    else:
        norms = (np.sum if norm == "l1" else np.max)(np.abs(x), 1)
    return x / np.reshape(np.where(norms <= negligible, 1.0, norms), (-1, 1))


def _tfidf(step: TfidfTransformer, x: Tensor) -> Tensor:
    x = np.where(x == 0, x, np.log(x) + 1) if step.sublinear_tf else x
    x = x * step.idf_ if step.use_idf else x
    if step.norm is None:
        return x
    x.graph.refuse(~np.isfinite(x))
    return _divide_by_norm(x, step.norm, negligible=0)


# Changes of distribution


def _binarize(step: preprocessing.Binarizer, x: Tensor) -> Tensor:
    return x > step.threshold


def _discretize(step: preprocessing.KBinsDiscretizer, x: Tensor) -> Tensor:
    if step.dtype is not None:
        x = x.astype(step.dtype).astype(NUMBERS)
        x.graph.refuse(np.isinf(x))
    parts = []
    for column, edges in zip(_columns(x), step.bin_edges_, strict=True):
        below_edges = np.nextafter(edges[1:-1].astype(NUMBERS), -np.inf)
        bins = np.reshape(np.searchsorted(below_edges, column), (-1, 1))
        is_ordinal = step.encode == "ordinal"
        parts.append(bins if is_ordinal else bins == np.arange(len(edges) - 1))
    return np.concatenate(parts, 1)


def _quantile_transform(step: preprocessing.QuantileTransformer, x: Tensor) -> Tensor:
    if step.output_distribution != "uniform":
        raise unsupported(step, f"has output_distribution={step.output_distribution!r}")
    if step.ignore_implicit_zeros:
        raise unsupported(step, "has ignore_implicit_zeros=True")
    levels, parts = step.references_, []
    for column, quantiles in zip(_columns(x), step.quantiles_.T, strict=True):
        knots = quantiles.astype(NUMBERS)
        # Where quantiles are tied, the two directions give the two ends of the tie.
        up = np.interp(column, knots, levels)
        down = np.interp(-column, -knots[::-1], -levels[::-1])
        ranks = np.where(column >= knots[-1], levels[-1], 0.5 * (up - down))
        parts.append(np.where(column <= knots[0], 0.0, ranks))
    return np.where(np.isnan(x), x, _stack(parts))


def _power_transform(step: preprocessing.PowerTransformer, x: Tensor) -> Tensor:
    lambdas = step.lambdas_.astype(NUMBERS)
    if step.method == "box-cox":
        x.graph.refuse(x <= 0)
        x = _box_cox(np.log(x), lambdas)
    else:
        logs = np.log1p(np.abs(x))
        x = np.where(x >= 0, _box_cox(logs, lambdas), -_box_cox(logs, 2 - lambdas))
    if not step.standardize:
        return x
    x.graph.refuse(np.isinf(x))
    origin, height, slope = np.transpose(_standardization(step))
    return (x - origin) * slope + height


def _box_cox(logs: Tensor, lambdas: np.ndarray) -> Tensor:
    is_log = np.abs(lambdas) < _EPS
    lambdas = np.where(is_log, 1.0, lambdas)
    powers = logs * lambdas
    # Near -1 the last digit may be all that varies, and only `exp` gets that right.
    rises = np.where(np.abs(powers) > 1, np.exp(powers) - 1, np.expm1(powers))
    return np.where(is_log, logs, rises / lambdas)


def _standardization(step: preprocessing.PowerTransformer) -> list[list[float]]:
    """Recover each column's scaling, which is private, as a point and a slope."""
    ones = np.ones(len(step.lambdas_))
    with warnings.catch_warnings(action="ignore"):
        typical = np.asarray(step.inverse_transform(np.outer([0, 1, -1], ones)))
    zero, least = (1, 0) if step.method == "box-cox" else (0, -np.inf)  # of the power
    is_in_range = (typical > least) & (typical < np.inf)
    cells = np.vstack([np.where(is_in_range, typical, zero), zero * ones])
    unscaled = copy(step).set_params(standardize=False)
    before, after = (np.asarray(probe(each, cells)).T for each in (unscaled, step))
    lines = []
    for x, z in zip(before, after, strict=True):
        near = np.abs(z).argmin()
        far = np.abs(z - z[near]).argmax()
        lines.append([x[near], z[near], (z[far] - z[near]) / (x[far] - x[near])])
    return lines


# New features


def _polynomial(step: preprocessing.PolynomialFeatures, x: Tensor) -> Tensor:
    n_inputs, powers = x.shape[1], step.powers_
    factors = np.full((len(powers), max(1, powers.sum(1).max())), n_inputs)
    for row, exponents in zip(factors, powers, strict=True):
        row[: exponents.sum()] = np.repeat(np.arange(n_inputs), exponents)
    with_ones = np.concatenate([x, 0 * x[:, np.array([0])] + 1], 1)
    product, *others = (take(with_ones, at, axis=1) for at in factors.T[::-1])
    for factor in others:
        product = product * factor
    return product


def _project(step: BaseEstimator, x: Tensor) -> Tensor:
    return x @ to_dense(step.components_).T


def _pca(step: decomposition.PCA | decomposition.IncrementalPCA, x: Tensor) -> Tensor:
    x = _project(step, x) - step.mean_ @ step.components_.T
    if not step.whiten:
        return x
    scale = np.sqrt(step.explained_variance_)
    return x / np.maximum(scale, np.finfo(scale.dtype).eps)


def _fisher(step: FisherDiscriminant, x: Tensor) -> Tensor:
    return x @ step.scalings_ - step.xbar_ @ step.scalings_


NUMERIC_STEPS: dict[type, Callable[..., Tensor]] = {
    FisherDiscriminant: _fisher,
    TfidfTransformer: _tfidf,
    decomposition.IncrementalPCA: _pca,
    decomposition.PCA: _pca,
    decomposition.TruncatedSVD: _project,
    neighbors.NeighborhoodComponentsAnalysis: _project,
    preprocessing.Binarizer: _binarize,
    preprocessing.KBinsDiscretizer: _discretize,
    preprocessing.MaxAbsScaler: _max_abs_scale,
    preprocessing.MinMaxScaler: _min_max_scale,
    preprocessing.Normalizer: _normalize,
    preprocessing.PolynomialFeatures: _polynomial,
    preprocessing.PowerTransformer: _power_transform,
    preprocessing.QuantileTransformer: _quantile_transform,
    preprocessing.RobustScaler: _robust_scale,
    preprocessing.StandardScaler: _standard_scale,
    random_projection.GaussianRandomProjection: _project,
    random_projection.SparseRandomProjection: _project,
}
