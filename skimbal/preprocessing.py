"""The networks' reading and encoding of a table, as a transformer for any estimator."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from skimbal._columns.declarations import ColumnKinds
from skimbal._columns.schema import Schema, Table
from skimbal._encoding.base import AugmentedMatrix
from skimbal._encoding.column_map import ColumnMap, is_past_trend
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.fit import fit_encoder
from skimbal._encoding.names import feature_names
from skimbal._encoding.training_data import TrainingData
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix, Seed, draw_seed, to_dense
from skimbal._utils.base import Estimator
from skimbal._utils.labels import Labels, check_classes
from skimbal._utils.parallel import row_slices, single_threaded_blas


@saved_as("FittedEncoder")
@dataclass(frozen=True)
class FittedEncoder:
    """How a table is read and encoded."""

    schema: Schema
    encoder: FeatureEncoder
    classes: np.ndarray

    def encode(self, matrix: AugmentedMatrix, *, is_sparse: bool) -> Matrix:
        """Return the features of all the rows, which it encodes a slice at a time."""
        encoder = self.encoder
        slices = row_slices(len(matrix), 8 * encoder.row_size(matrix))
        encoded = (encoder.encode_parts(matrix[rows]) for rows in slices)
        if is_sparse:
            grid = [list(map(sparse.csr_array, parts)) for parts in encoded]
            return sparse.block_array(grid, format="csr", dtype=np.float64)
        features = np.empty((len(matrix), encoder.width))
        for rows, parts in zip(slices, encoded, strict=True):
            np.concatenate(list(map(to_dense, parts)), axis=1, out=features[rows])
        return features

    @cached_property
    def names(self) -> list[str]:
        """The features' names, after X's own columns."""
        header = self.schema.header
        default = [f"x{j}" for j in range(header.n_columns)]
        return self.names_after(default if header.names is None else list(header.names))

    def names_after(self, columns: list[str]) -> list[str]:
        return feature_names(self.encoder, self.schema, columns, self.classes)


class TableEncoder(TransformerMixin, Estimator[FittedEncoder]):
    """Encode a raw table as the networks do, for any other classifier or selector.

    Numbers are scaled and piecewise-linear encoded, categories and ids are one-hot and
    target encoded, dates give a trend and calendar parts, and free text gives the score
    of a linear model. The output has no NaN, and is sparse if X is.

    As in scikit-learn's `TargetEncoder`, ``fit_transform(X, y)`` is cross-fitted, and
    so differs from ``fit(X, y).transform(X)``. Train on the former, as a pipeline does.

    Parameters
    ----------
    column_kinds : dict, default=None
        The kinds of some columns, by name or position: "number", "category", "date",
        "text" or "unused". The others are inferred.
    random_state : int, RandomState or None, default=None
        Seeds the samples of a large table from which the bins and the text models are
        fitted. The folds follow from the rows themselves.

    Attributes
    ----------
    column_kinds_ : dict
        How each column is read, by its name or else its position.
    n_features_in_ : int
        Number of columns in X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had them.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skimbal import FisherDiscriminant, TableEncoder
    >>> from skimbal.datasets import make_claims
    >>> X, y = make_claims(2000)
    >>> model = make_pipeline(TableEncoder(), FisherDiscriminant()).fit(X, y)
    >>> model[0].column_kinds_["filed"]
    'date'
    >>> "channel=web" in model[0].get_feature_names_out()
    True
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self, *, column_kinds: ColumnKinds = None, random_state: Seed = None
    ) -> None:
        self.column_kinds = column_kinds
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Infer the kind of each column, and fit its features.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Training rows, which may also be a list of dicts.
        y : array-like of shape (n_samples,)
            Labels of two or more classes.
        groups : array-like of shape (n_samples,), default=None
            The rows of one group share a fold, as duplicates always do. By default,
            rows that look like one entity seen several times are a group.

        Returns
        -------
        self
            The fitted encoder.
        """
        self._fit(X, y, groups)
        return self

    def fit_transform(
        self, X: Any, y: ArrayLike, groups: ArrayLike | None = None
    ) -> Matrix:
        """Fit, and encode each training row without its own label or its group's.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Training rows, which may also be a list of dicts.
        y : array-like of shape (n_samples,)
            Labels of two or more classes.
        groups : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        {ndarray, sparse array} of shape (n_samples, n_features_out)
            The features, with target encodings and text scores out of fold.
        """
        matrix = self._fit(X, y, groups)
        return self._fitted.encode(matrix, is_sparse=sparse.issparse(X))

    def transform(self, X: Any) -> Matrix:
        """Encode new rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        {ndarray, sparse array} of shape (n_samples, n_features_out)
            The features, with target encodings from all the training rows.
        """
        fitted = self._fitted
        matrix = fitted.encoder.augment(fitted.schema.transform(X, self))
        return fitted.encode(matrix, is_sparse=sparse.issparse(X))

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Name the features, as in "channel=web", "garage_target" or "amount_bin3".

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the columns of X. They must be `feature_names_in_`, if it is set.

        Returns
        -------
        ndarray of str
            A different name for each feature, which begins with that of its column.
        """
        fitted = self._fitted
        if input_features is None:
            return np.array(fitted.names, object)
        given, header = np.asarray(input_features, object), fitted.schema.header
        if header.names is not None and not np.array_equal(header.names, given):
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(given) != header.n_columns:
            raise ValueError(
                "input_features should have length equal to the number of columns, "
                f"{header.n_columns}; got {len(given)}."
            )
        return np.array(fitted.names_after(list(map(str, given))), object)

    def _sum_by_column(self, X: Any, contributions: Matrix) -> Matrix:
        """See `EncodesColumns`."""
        schema, encoder = self._fitted.schema, self._fitted.encoder
        values, n_dense = schema.transform(X, self).values, len(encoder.means)
        dense = to_dense(contributions[:, :n_dense]) * ~is_past_trend(encoder, values)
        parts = [dense, contributions[:, n_dense:]]
        return ColumnMap.from_encoder(encoder, schema).sum_parts(parts, values)

    @property
    def column_kinds_(self) -> dict[str | int, str]:
        return self._fitted.schema.column_kinds()

    @property
    def n_features_in_(self) -> int:
        return self._fitted.schema.header.n_columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._fitted.schema.header.feature_names_in

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    @single_threaded_blas
    def _fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None) -> AugmentedMatrix:
        """Fit, and return the training rows with their cross-fitted columns."""
        labels = Labels.read(y)
        table = Table.from_training_data(X, column_kinds=self.column_kinds)
        labels.check_length(len(table))
        check_classes(labels.classes, "y")
        data = TrainingData.from_table(table, labels, groups)
        encoded = fit_encoder(data, np.random.default_rng(draw_seed(self.random_state)))
        # Uncentred, an indicator is 0 or 1, and zeros stay zeros.
        encoder = cast(FeatureEncoder, encoded.encoder)
        encoder = replace(encoder, means=np.zeros_like(encoder.means))
        self._result = FittedEncoder(encoded.data.table.schema, encoder, labels.classes)
        return encoded.matrix
