"""The FisherDiscriminant estimator."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe, is_pandas_dataframe
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from skimbal._fisher.products import WITHOUT_COPY, project
from skimbal._fisher.solution import Config, Discriminant, fit_discriminant
from skimbal._utils.arrays import Matrix, is_empty
from skimbal._utils.base import LogOddsClassifier
from skimbal._utils.explanation import Explanation, explain_no_rows
from skimbal._utils.labels import Labels, check_classes
from skimbal._utils.validation import Header, check_choice, check_number


class FisherDiscriminant(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, LogOddsClassifier[Discriminant]
):
    """Fisher's linear discriminant, as a classifier and a transformer.

    It fits in one pass over slices of rows, so it takes weights, sparse and
    memory-mapped input, and data that arrives in chunks. With default options it is
    the model of :class:`~sklearn.discriminant_analysis.LinearDiscriminantAnalysis`.

    Parameters
    ----------
    within : {"pooled", "balanced"}, default="pooled"
        How the classes' shared covariance is estimated. "pooled" sums their scatter,
        so the common class dominates. "balanced" averages their own covariances, each
        with divisor n - 1, so that a rare class's shape counts equally.
    shrinkage : float in [0, 1], "auto" or None, default=None
        A float moves the covariance that far toward the identity times the mean
        variance, which suits columns in the same units. "auto" moves the correlations
        toward zero by the oracle approximating shrinkage [2]_, in any units. Singular
        covariance works without shrinkage.
    priors : array-like of shape (n_classes,), "uniform" or None, default=None
        Class probabilities, in the order of `classes_`; by default the weighted
        shares in the training rows. They change only the intercept.
    n_components : int, default=None
        Number of columns that `transform` returns. The default is the most there can
        be, ``min(n_classes - 1, n_features)``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Coefficients of the log-odds; a single row for two classes.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Intercepts of the log-odds. A class with no weight so far has probability zero.
    feature_importances_ : ndarray of shape (n_features,)
        The standard deviation of each column's contributions over the training rows,
        summed over the classes and scaled to sum to one. Unlike `coef_`, it does not
        depend on the columns' units. ``SelectFromModel`` and ``RFE`` read `coef_`
        unless given ``importance_getter="feature_importances_"``.
    directions_ : ndarray of shape (n_components, n_features)
        Fisher's directions, of unit length, best first. Each points from the first
        class toward the last. Those beyond the span of the class means are zero.
    scalings_ : ndarray of shape (n_features, n_components)
        The directions, as columns, scaled to unit variance within the classes.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the variance between the classes.
    means_ : ndarray of shape (n_classes, n_features)
        The mean of each class.
    xbar_ : ndarray of shape (n_features,)
        The mean of all rows, which `transform` maps to zero.
    covariance_ : ndarray of shape (n_features, n_features)
        The shared covariance, after shrinkage. With more columns than rows, it is
        built only when it is first read.
    shrinkage_ : float
        The shrinkage that was applied.
    priors_ : ndarray of shape (n_classes,)
        The class probabilities that were applied.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names seen in `fit`, if they were all strings.

    Notes
    -----
    A fit holds a few square matrices, as wide as the smaller side of X. One that would
    need more than 32 GiB raises a ``MemoryError`` before it starts. With the default
    `within`, that limit is reached when both sides of X are over about 26,700. With
    more columns than rows, three copies of X count toward it too.

    References
    ----------
    .. [1] R. A. Fisher (1936), "The use of multiple measurements in taxonomic
       problems".
    .. [2] Y. Chen, A. Wiesel, Y. C. Eldar and A. O. Hero (2010), "Shrinkage algorithms
       for MMSE covariance estimation".

    Examples
    --------
    >>> from skimbal import FisherDiscriminant
    >>> X = [[0, 0], [2, 1], [1, 2], [3, 3], [1, 5], [2, 7]]
    >>> y = ["normal"] * 4 + ["rare"] * 2
    >>> model = FisherDiscriminant().fit(X, y)
    >>> model.predict([[3, 2], [0, 4]]).tolist()
    ['normal', 'rare']
    >>> model.directions_.round(2)
    array([[-0.67,  0.74]])
    """

    def __init__(
        self,
        *,
        within: str = "pooled",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
    ) -> None:
        self.within = within
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the discriminant, forgetting any earlier rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Labels of two or more classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. An integer weight is the same as repeating the row.

        Returns
        -------
        self
            The fitted estimator.
        """
        labels = Labels.read(y, sample_weight)
        if labels.weights is not None:
            check_classes(labels.classes[labels.totals > 0], "y, as weighted,")
        check_classes(labels.classes, "y")
        self._result = self._fit_first_rows(X, labels)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows to those already fitted.

        The result is that of one `fit` on all the rows so far. A call that raises
        leaves the model as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            More training rows.
        y : array-like of shape (n_samples,)
            Their labels, which may all be of one class.
        classes : array-like of shape (n_classes,), default=None
            All the labels that will occur. The first call requires it.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. An integer weight is the same as repeating the row.

        Returns
        -------
        self
            The fitted estimator.
        """
        known = getattr(self, "classes_", None)
        labels = Labels.read_chunk(y, sample_weight, classes, known)
        if known is None:
            self._result = self._fit_first_rows(X, labels)
        else:
            self._result = self._fit_more_rows(X, labels)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the log-odds of the classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of ``classes_[1]``. With more, each class's
            log-probability up to a constant for the row.
        """
        fitted = self._fitted
        scores = project(self._check_rows(X), fitted.coef.T)
        scores += fitted.intercept
        return scores.ravel() if len(fitted.classes) == 2 else scores

    def explain(self, X: ArrayLike) -> Explanation:
        """Split each row's log-odds among the columns.

        A column's contribution is its coefficient times its distance from `xbar_`.
        That is its exact Shapley value, with the training rows as the background. For
        sparse X the distance is from zero, so that the result is sparse too.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to explain.

        Returns
        -------
        dict
            The arguments of ``shap.Explanation``. With two classes the contributions
            are to the log-odds of ``classes_[1]``. With more, "values" and
            "base_values" have a last axis of classes.

            - "values", of shape (n_samples, n_features): the contributions. For sparse
              X, a CSR array, or with more than two classes a COO array.
            - "base_values", of shape (n_samples,): the score of the baseline. With the
              sum of a row's values, it gives `decision_function`.
            - "data": a copy of X.
            - "feature_names": the columns' names, or "x0", "x1" and so on.
        """
        if is_empty(X):
            return explain_no_rows(self._fitted.header, len(self.classes_))
        return self._fitted.explain(self._check_rows(X))

    def transform(self, X: Any) -> np.ndarray:
        """Project rows onto Fisher's directions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to project.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Distances from `xbar_`, in standard deviations within the classes.
        """
        projected = project(self._check_rows(X), self.scalings_)
        projected -= self.xbar_ @ self.scalings_
        return projected

    @property
    def coef_(self) -> np.ndarray:
        return self._fitted.coef

    @property
    def intercept_(self) -> np.ndarray:
        return self._fitted.intercept

    @property
    def feature_importances_(self) -> np.ndarray:
        return self._fitted.feature_importances()

    @property
    def directions_(self) -> np.ndarray:
        return self._fitted.directions

    @property
    def scalings_(self) -> np.ndarray:
        return self._fitted.scalings

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        return self._fitted.explained_variance_ratio

    @property
    def means_(self) -> np.ndarray:
        return self._fitted.statistics.means

    @property
    def xbar_(self) -> np.ndarray:
        return self._fitted.xbar

    @property
    def covariance_(self) -> np.ndarray:
        return self._fitted.covariance_matrix

    @property
    def shrinkage_(self) -> float:
        return self._fitted.shrinkage

    @property
    def priors_(self) -> np.ndarray:
        return self._fitted.priors

    @property
    def n_features_in_(self) -> int:
        return self._fitted.header.n_columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._fitted.header.feature_names_in

    @property
    def _n_features_out(self) -> int:
        return len(self.directions_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit_first_rows(self, X: Any, labels: Labels) -> Discriminant:
        with _pointing_to_encoder(X):
            rows = check_array(X, input_name="X", estimator=self, **WITHOUT_COPY)
        labels.check_length(rows.shape[0])
        header = Header.from_data(X)
        return fit_discriminant(rows, labels, header, self._config(labels, header))

    def _fit_more_rows(self, X: Any, labels: Labels) -> Discriminant:
        rows = self._check_rows(X)
        labels.check_length(rows.shape[0])
        header, earlier = self._fitted.header, self._fitted.statistics
        config = self._config(labels, header)
        if earlier.is_pooled and not config.pooled:
            raise ValueError(
                "within='balanced' needs each class's own scatter, but the earlier "
                "rows were pooled. Call fit to start again."
            )
        return fit_discriminant(rows, labels, header, config, earlier)

    def _config(self, labels: Labels, header: Header) -> Config:
        """Check the options against the shape of the data."""
        check_choice("within", self.within, ["pooled", "balanced"])
        check_number("shrinkage", self.shrinkage, "[0, 1]", also=["auto", None])
        n_classes, n_features = len(labels.classes), header.n_columns
        most = min(n_classes - 1, n_features)
        name = f"With {n_classes} classes and {n_features} features, n_components"
        check_number(name, self.n_components, f"[1, {most}]", integer=True, also=[None])
        return Config(
            pooled=self.within == "pooled",
            shrinkage=self.shrinkage,
            priors=_check_priors(self.priors, labels.classes),
            n_components=self.n_components or most,
        )

    def _check_rows(self, X: Any) -> Matrix:
        if self._fitted.header.matches_array(X):
            return X
        self._fitted.header.check_numeric_names(X)
        with _pointing_to_encoder(X):
            return validate_data(self, X, reset=False, **WITHOUT_COPY)


@contextmanager
def _pointing_to_encoder(X: Any) -> Iterator[None]:
    """Name the remedy, if scikit-learn's checks fail because X is a raw table."""
    remedy = (
        "Put an encoder in front of it, as in "
        "make_pipeline(skimbal.TableEncoder(), FisherDiscriminant())."
    )
    if isinstance(X, list) and X and isinstance(X[0], dict):
        raise ValueError(f"FisherDiscriminant takes no records. {remedy}")
    try:
        yield
    except (TypeError, ValueError) as error:
        if (name := _first_raw_column(X)) is None:
            raise
        raise ValueError(
            f"{str(error).splitlines()[0].rstrip('.')}. FisherDiscriminant takes only "
            f"numbers, but column {name!r} of X has text, dates or gaps. {remedy}"
        ) from error


def _first_raw_column(X: Any) -> Hashable | None:
    """Return the name or position of a column with text, dates or gaps, if any."""
    if is_pandas_dataframe(X):
        columns = X.items()
    elif is_into_dataframe(X):
        columns = nw.from_native(X, eager_only=True).to_dict().items()
    elif isinstance(X, np.ndarray) and X.ndim == 2:
        columns = enumerate(X.T)
    else:
        return None
    for name, column in columns:
        cells = np.asarray(column)
        if cells.dtype.kind in "mMSU" or any(isinstance(c, str | date) for c in cells):
            return name
        if cells.dtype.kind == "f" and np.isnan(cells).any():
            return name
    return None


def _check_priors(priors: ArrayLike | None, classes: np.ndarray) -> np.ndarray | None:
    """Return one probability a class, or None for the observed shares."""
    if priors is None:
        return None
    if isinstance(priors, str) and priors == "uniform":
        return np.full(len(classes), 1 / len(classes))
    values = np.asarray(priors)
    if (
        values.shape != classes.shape
        or values.dtype.kind != "f"
        or not (values.min() > 0 and abs(values.sum() - 1) < 1e-5)
    ):
        raise ValueError(
            "priors must be None, 'uniform' or positive probabilities that sum to 1, "
            f"one for each of the classes {classes.tolist()}; got {priors!r}."
        )
    return values.astype(np.float64)
