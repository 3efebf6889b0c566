"""Splitting a model's log-odds among the columns of a table.

The contributions approximate Shapley values, against a reference row: the mean features
or, for sparse input, zeros. DeepLIFT gives each feature a multiplier, by which its
difference from the reference is multiplied. To cut DeepLIFT's error, the columns are
first dealt into two groups, whose Shapley values are exact (see `deeplift`). Last, each
feature's contribution goes to the columns that it was made from.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
from scipy import sparse

from skimbal._columns.schema import Table
from skimbal._encoding.base import AugmentedMatrix
from skimbal._encoding.column_map import ColumnMap, is_past_trend
from skimbal._encoding.encoder import FeatureEncoder, IdentityEncoder
from skimbal._encoding.numeric import MAX_SPARSE_DENSITY, RobustScaler
from skimbal._mlp.deeplift import ForwardPass, two_group_multipliers
from skimbal._mlp.model import Model
from skimbal._utils.arrays import Matrix, to_dense
from skimbal._utils.explanation import Contributions, Explanation, gather
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import row_slices


@dataclass(frozen=True)
class Explainer:
    """Explains the scores of one model."""

    model: Model
    column_means: np.ndarray | None  # needed only without an encoding, which centres

    def explain(
        self, table: Table, scores: np.ndarray, data: Matrix, with_trends: bool = True
    ) -> Explanation:
        """Explain a table's `scores`. The user gave its rows as `data`.

        Without trends, the contributions lack what rows owe to being later than the
        training rows, and so no longer add up to the scores.
        """
        encoder, base = self.model.encoder, self._reference(table.values).scores
        totals = scores.reshape(len(table), -1) - base
        outputs = np.arange(len(base))[:, np.newaxis]

        def of_slice(rows: slice) -> Contributions:
            augmented = encoder.augment(table[rows])[:]
            left_out = None
            if not with_trends and isinstance(encoder, FeatureEncoder):
                left_out = is_past_trend(encoder, augmented)
            by_output = []
            for parts, total in zip(
                self._feature_contributions(augmented, outputs),
                totals[rows].T,
                strict=True,
            ):
                if left_out is not None:
                    total = total - np.vecdot(parts[0], left_out)
                    parts[0][left_out] = 0
                by_output.append(
                    _make_additive(self._by_column(parts, augmented), total)
                )
            return by_output

        slices = self.slices(len(table), AugmentedMatrix.from_parts(table.values, []))
        return gather(of_slice, slices, base, data, table.schema.header)

    def slices(self, n_rows: int, matrix: AugmentedMatrix) -> list[slice]:
        """Cut rows like these into as many as `contributions` should take at once."""
        ensemble = self.model.ensemble
        n_units = len(ensemble.first_kernel) + ensemble.n_members * ensemble.n_outputs
        return row_slices(n_rows, 4 * (self.model.encoder.row_size(matrix) + n_units))

    def contributions(self, rows: Matrix, outputs: np.ndarray) -> Contributions:
        """Explain rows of an augmented matrix, for `outputs` of shape (lines, rows)."""
        return [
            self._by_column(own, rows)
            for own in self._feature_contributions(rows, outputs)
        ]

    def _feature_contributions(
        self, rows: Matrix, outputs: np.ndarray
    ) -> Iterator[list[Matrix]]:
        """Yield each output's contributions of the dense and of any sparse features."""
        reference, differences = (
            self._reference(rows),
            self.model.encoder.encode_parts(rows),
        )
        if isinstance(differences[0], np.ndarray):
            differences[0] -= reference.features
        parts = list(zip(self._kernels, differences, strict=True))

        by_group = np.sum([kernel.products(own) for kernel, own in parts], axis=0)
        for multipliers in two_group_multipliers(
            self.model, reference.forward_pass, by_group, outputs
        ):
            yield [kernel.contributions(own, multipliers) for kernel, own in parts]

    def _by_column(self, parts: list[Matrix], rows: Matrix) -> Matrix:
        if isinstance(self.model.encoder, IdentityEncoder):
            return parts[0]
        return self._column_map.sum_parts(parts, rows)

    def _reference(self, values: Matrix) -> "_Reference":
        return self._zero_reference if sparse.issparse(values) else self._mean_reference

    @cached_property
    def _mean_reference(self) -> "_Reference":
        means = self.column_means
        if means is None:
            means = np.zeros(len(self._kernels[0].groups))
        return _Reference.from_features(self.model, means[np.newaxis])

    @cached_property
    def _zero_reference(self) -> "_Reference":
        schema, encoder = self.model.schema, self.model.encoder
        zeros = Table(schema, sparse.csr_array((1, schema.width)))
        features = encoder.encode_parts(encoder.augment(zeros)[:])[0]
        return _Reference.from_features(self.model, to_dense(features))

    @cached_property
    def _kernels(self) -> "list[_GroupedKernel]":
        """The weights of each of the encoder's parts, dealt into the two groups.

        The columns go to each group in turn, by the size of their weights, so that
        those which matter most are parted.
        """
        encoder, kernel = self.model.encoder, self.model.ensemble.first_kernel
        groups = np.argsort(np.argsort(-weight_norms(self.model), stable=True)) % 2
        if isinstance(encoder, IdentityEncoder):
            return [_GroupedKernel(kernel, groups)]
        dense, rest = np.split(kernel, [len(encoder.means)], axis=1)
        reads_first = self._column_map.links @ (1 - groups)
        kernels = [_GroupedKernel(dense, np.where(reads_first, 0, 1))]
        if encoder.sparse.width:
            kernels.append(_GroupedKernel(rest, groups[encoder.sparse.columns]))
        return kernels

    @cached_property
    def _column_map(self) -> ColumnMap:
        encoder = cast(FeatureEncoder, self.model.encoder)
        return ColumnMap.from_encoder(encoder, self.model.schema)


def weight_norms(model: Model) -> np.ndarray:
    """Estimate from the weights how far each column moves the first layer."""
    encoder, kernel = model.encoder, model.ensemble.first_kernel
    squares = np.einsum("uf,uf->f", kernel, kernel, dtype=np.float64)
    if isinstance(encoder, IdentityEncoder):
        return np.sqrt(squares)

    dense, rest = np.split(squares, [len(encoder.means)])
    # A scaled value has about unit variance, and all other features are mostly 0 or 1.
    is_scaled = [
        isinstance(block, RobustScaler)
        for block in encoder.blocks
        for _ in range(block.width)
    ]
    variances = np.where(is_scaled, 1, np.abs(encoder.means * (1 - encoder.means)))
    column_map = ColumnMap.from_encoder(encoder, model.schema)
    by_column = column_map.share((dense * variances)[np.newaxis])[0]
    by_column[encoder.sparse.columns] += rest * MAX_SPARSE_DENSITY
    return np.sqrt(by_column)


@dataclass(frozen=True)
class _Reference:
    """The row that others are compared with."""

    features: np.ndarray  # (1, features) without any sparse ones, which are zero
    forward_pass: ForwardPass
    scores: np.ndarray  # one for each output, rounded as predictions are

    @classmethod
    def from_features(cls, model: Model, features: np.ndarray) -> Self:
        kernel = model.ensemble.first_kernel[:, : features.shape[1]]
        forward_pass = ForwardPass.from_product(model, kernel @ features.T)
        scores = model.combine(NUMPY, forward_pass.logits)[:, 0]
        return cls(features, forward_pass, scores.astype(np.float32).astype(np.float64))


@dataclass(frozen=True)
class _GroupedKernel:
    """Part of the first kernel, whose features are each in one of two groups."""

    kernel: np.ndarray  # (units, features)
    groups: np.ndarray  # for each feature, 0 or 1

    def products(self, differences: Matrix) -> np.ndarray:
        """Return what each group adds to the product, as (groups, rows, units)."""
        if isinstance(differences, np.ndarray):
            pairs = zip(self._features, self._by_group, strict=True)
            return np.array([differences.take(own, 1) @ w.T for own, w in pairs])
        products = []
        for group in 0, 1:
            own = differences.astype(self._by_feature.dtype)
            own.data[self.groups[own.indices] != group] = 0
            own.eliminate_zeros()
            products.append(own @ self._by_feature)
        return np.array(products)

    def contributions(self, differences: Matrix, multipliers: np.ndarray) -> Matrix:
        """Carry multipliers of (groups, rows, units) back, and apply them."""
        if isinstance(differences, np.ndarray):
            both = np.hstack(list(map(np.matmul, multipliers, self._by_group)))
            contributions = both.take(self._places, axis=1)
            contributions *= differences
            return contributions

        rows, features = differences.tocoo().row, differences.indices
        values = differences.data.astype(np.float64)
        multipliers = np.ascontiguousarray(multipliers)
        for part in row_slices(len(rows), 8 * len(self.kernel)):
            own = multipliers[self.groups[features[part]], rows[part]]
            values[part] *= np.vecdot(own, self._by_feature[features[part]])
        return sparse.csr_array(
            (values, features, differences.indptr), differences.shape
        )

    @cached_property
    def _features(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.groups == group) for group in (0, 1)]

    @cached_property
    def _places(self) -> np.ndarray:
        """Where each feature is, once one group's are put after the other's."""
        return np.argsort(np.concatenate(self._features))

    @cached_property
    def _by_group(self) -> list[np.ndarray]:
        return [self.kernel[:, own].astype(np.float64) for own in self._features]

    @cached_property
    def _by_feature(self) -> np.ndarray:
        """The kernel as (features, units), so that each feature's are together."""
        return self.kernel.T.copy()


def _make_additive(contributions: Matrix, totals: np.ndarray) -> Matrix:
    """Spread the rounding error over each row's contributions, by their sizes.

    They are rounded first, to hide the order of sums, which varies with the rows.
    """
    contributions = contributions.astype(np.float32).astype(np.float64)
    sizes = abs(contributions)
    error, whole = totals - contributions.sum(axis=1), sizes.sum(axis=1)
    return (
        contributions + sizes * (error / np.where(whole > 0, whole, 1))[:, np.newaxis]
    )
