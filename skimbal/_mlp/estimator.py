"""The methods of both network estimators."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from skimbal._columns.containers import FrameOrMatrix, as_frame_or_matrix, copy_cells
from skimbal._columns.declarations import ColumnKinds, ColumnSelection
from skimbal._columns.schema import Table
from skimbal._encoding.training_data import TrainingData
from skimbal._groups.duplicates import expand_counts
from skimbal._mlp.config import Config
from skimbal._mlp.early_stopping import Validation
from skimbal._mlp.explain import weight_norms
from skimbal._mlp.fit import FitResult, fit
from skimbal._mlp.fitted import FittedMLP
from skimbal._mlp.history import n_epochs
from skimbal._mlp.key_words import key_words
from skimbal._mlp.model import Model
from skimbal._mlp.monotonic import (
    Constraints,
    check_direction,
    constrained_columns,
    with_constraints,
)
from skimbal._mlp.out_of_fold import holds_out_enough, score_out_of_fold
from skimbal._mlp.stream import StreamTrainer
from skimbal._utils.arrays import Seed, draw_seed, is_empty, take
from skimbal._utils.backend import start_tensorflow
from skimbal._utils.base import LogOddsClassifier
from skimbal._utils.drift import Drift
from skimbal._utils.explanation import Explanation, as_shares, explain_no_rows
from skimbal._utils.labels import Labels, check_classes
from skimbal._utils.out_of_fold import OutOfFold
from skimbal._utils.priors import (
    Prevalence,
    bayes_offsets,
    check_one_source,
    class_shares,
    fit_offsets,
    read_prevalence,
)

if TYPE_CHECKING:
    import keras


class BaseMLP(LogOddsClassifier[FittedMLP]):
    """An ensemble of perceptrons. Subclasses supply the options."""

    column_kinds: ColumnKinds
    categorical_features: ColumnSelection
    monotonic_cst: Constraints
    encoding: str | None
    random_state: Seed

    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train new networks.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Labels of two or more classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, which multiply the class weights.
        groups : array-like of shape (n_samples,), default=None
            The rows of one group are held out together, as duplicates always are. By
            default, rows that look like one entity seen several times are a group.
        X_val : array-like of shape (n_val_samples, n_features), default=None
            Rows to validate on, in place of a share of `X`. With
            ``early_stopping=False`` they only add curves to `history_`.
        y_val : array-like of shape (n_val_samples,), default=None
            Their labels.
        sample_weight_val : array-like of shape (n_val_samples,), default=None
            Their weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        config = Config.from_params(self.get_params())
        data = self._read_training_data(config, X, y, sample_weight, groups)
        validation_data = _read_validation_data(data, X_val, y_val, sample_weight_val)
        self._fit(config, data, validation_data)
        return self

    def _fit(
        self, config: Config, data: TrainingData, validation_data: TrainingData | None
    ) -> FitResult:
        config = with_constraints(config, self.monotonic_cst, data)
        check_direction(config.monotonic_cst, data)
        result = fit(config, data, validation_data, draw_seed(self.random_state))
        self._result = FittedMLP.from_result(result)
        return result

    def _fit_out_of_fold(
        self,
        X: object,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **others: object,
    ) -> OutOfFold | None:
        """See `ScoresOutOfFold`. A subclass's own fit or scores are not bypassed."""
        config = Config.from_params(self.get_params())
        is_overridden = any(
            getattr(type(self), name) is not getattr(BaseMLP, name)
            for name in ("fit", "decision_function", "predict_proba")
        )
        # Any other argument, such as X_val, is left to `fit`.
        has_others = any(value is not None for value in others.values())
        if is_overridden or has_others or not config.early_stopping:
            return None
        data = self._read_training_data(config, X, y, sample_weight, groups)
        is_expanded = len(data) != np.size(y)  # so that its rows are not the caller's
        if is_expanded or not holds_out_enough(config, data):
            return None
        result = self._fit(config, data, None)
        return score_out_of_fold(
            self._fitted.model, cast(Validation, result.validation)
        )

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one pass over these rows, going on from any earlier fit.

        The model keeps a copy of a stream's first rows, up to 32,768 of them or 32 MiB.
        As they grow in number, it infers the columns and their features again, and
        trains on all of them afresh. Then it drops the copy, and later calls add their
        categories and labels to the target encodings. After `fit`, and with
        ``encoding=None``, no rows are kept and the features stay as they are.

        No rows are held out, so there is no early stopping; the calibration of an
        earlier `fit` is kept. A call moves the model in proportion to its rows, and
        ``"balanced"`` weights follow all the rows seen so far. `best_epoch_` becomes
        None, and the call's epoch has NaN in any validation curves of `history_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            More training rows.
        y : array-like of shape (n_samples,)
            Their labels, which may all be of one class.
        classes : array-like of shape (n_classes,), default=None
            All the labels that will occur. The first call requires it.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, which multiply the class weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        config = Config.from_params(self.get_params())
        known = getattr(self, "classes_", None)
        labels = Labels.read_chunk(y, sample_weight, classes, known)
        X = as_frame_or_matrix(X)
        labels.check_length(np.shape(X)[0])

        infer = partial(self._read_first, config)
        trainer = StreamTrainer(config, self.monotonic_cst, infer, self)
        if known is None:
            self._result = trainer.start(X, labels, draw_seed(self.random_state))
        else:
            self._result = trainer.resume(X, labels, self._fitted)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the log-odds of the classes, with the focal loss undone.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of ``classes_[1]``. With more, each class's
            log-probability up to a constant for the row.
        """
        return self._fitted.predictor.decision_function(self._read(X))

    def explain(self, X: ArrayLike) -> Explanation:
        """Split each row's log-odds among the columns of X.

        The contributions approximate the Shapley values of the game in which an absent
        column's features take their means in training. For sparse X an absent column
        is zero instead, so that the result is sparse too. The columns are dealt into
        two groups, whose Shapley values are exact, and DeepLIFT's rescale rule splits
        each group's among its columns.

        A column is credited with all that is derived from it, and two columns share
        equally what is derived from both. An unused column gets zero.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        dict
            The arguments of ``shap.Explanation``. With two classes the contributions
            are to the log-odds of ``classes_[1]``. With more, "values" and
            "base_values" have a last axis of classes.

            - "values", of shape (n_samples, n_features): the contributions. For sparse
              X, a CSR array, or with more than two classes a COO array.
            - "base_values", of shape (n_samples,): the score with every column absent.
              With the sum of a row's values, it gives `decision_function`.
            - "data": a copy of X's cells. Unless all its columns hold numbers, this is
              an array of objects: numbers, text (for dates too) and NaN.
            - "feature_names": the columns' names, or "x0", "x1" and so on.
        """
        return self._explain(X, with_trends=True)

    def _explain(self, X: Any, with_trends: bool) -> Explanation:
        if is_empty(X):
            return explain_no_rows(self._fitted.schema.header, len(self.classes_))
        table = self._read(X)
        data = copy_cells(as_frame_or_matrix(X), table.schema.header)
        scores = self._fitted.predictor.decision_function(table)
        return self._fitted.explainer.explain(table, scores, data, with_trends)

    def _explain_without_trends(self, X: Any) -> Explanation:
        """See `GivesReasons`."""
        return self._explain(X, with_trends=False)

    def _key_words(
        self, column: int, cells: Sequence[object], codes: np.ndarray
    ) -> Sequence[object]:
        """See `GivesReasons`."""
        return key_words(self._fitted.model, column, cells, codes)

    def recalibrate(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        prevalence: Prevalence | None = None,
    ) -> Self:
        """Return a copy whose probabilities fit another base rate, with no training.

        Each class's log-odds move by a constant, so the order of the rows stays. The
        effect of any `class_weight` on the probabilities is undone too.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            New rows that have the new base rate.
        y : array-like of shape (n_samples,), default=None
            Their labels, which must include every class.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        prevalence : float or dict, default=None
            The new base rate, in place of `X` and `y`. A number is the share of the
            class that :class:`ThresholdTuner` would flag: ``classes_[1]``, unless that
            held over two thirds of the training rows. A dict gives shares by class, as
            text labels need if neither was rare. Classes that it leaves out divide the
            rest, in their old proportions.

        Returns
        -------
        estimator
            A fitted copy.
        """
        check_one_source(X, y, prevalence, sample_weight)
        old = self._priors()
        if prevalence is None:
            labels = Labels.read(y, sample_weight, self.classes_)
            priors, log_odds = class_shares(labels), self.decision_function(X)
            labels.check_length(len(log_odds))
            return self._with_priors(priors, fit_offsets(old, log_odds, labels))
        totals = self._fitted.state.class_totals
        priors = read_prevalence(prevalence, self.classes_, totals)
        return self._with_priors(priors, bayes_offsets(old, priors))

    def _priors(self) -> np.ndarray:
        """See `HasPriors`."""
        if not (priors := self._fitted.state.priors).all():
            raise ValueError(
                f"The model has seen no row of class "
                f"{self.classes_.tolist()[priors.argmin()]!r}, so it has no "
                "probabilities of it to recalibrate. Train it on some first."
            )
        return priors

    def _with_priors(self, priors: np.ndarray, offsets: np.ndarray) -> Self:
        """See `HasPriors`."""
        other, state = copy(self), self._fitted.state.with_priors(priors, offsets)
        other._result = replace(self._fitted, state=state)
        return other

    def drift(self, X: Any) -> Drift:
        """Find the columns of X that have changed since training, without labels.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows in the form that `fit` took. Cells that `predict` would refuse are
            counted as unreadable, and do not raise.

        Returns
        -------
        Drift
            It prints in words, shows as a table in a notebook, and gives a row for
            each column, worst first, by ``to_frame()``.
        """
        return self._fitted.drift(X, self)

    def to_keras(self) -> "keras.Model":
        """Export the encoding, the networks and the calibration as one Keras model.

        Returns
        -------
        keras.Model
            A model of standard layers that maps a float64 array of shape (n_samples,
            n_features) to the probabilities of `predict_proba`. Call it as
            ``model(X)``, since Keras's ``predict`` rounds X to float32.
        """
        model = self._fitted.model
        if columns := _beyond_numbers(model):
            raise ValueError(
                f"A Keras model takes numbers, but the columns {columns} have text or "
                "category values, or several offsets from UTC. Encode them first, as "
                "with TableEncoder or OneHotEncoder."
            )
        start_tensorflow()
        from skimbal._mlp.to_keras import to_keras  # imports TensorFlow

        return to_keras(model)

    @property
    def column_kinds_(self) -> dict[str | int, str]:
        return self._fitted.schema.column_kinds()

    @property
    def feature_importances_(self) -> np.ndarray:
        if (importances := self._fitted.importances) is None:
            return as_shares(weight_norms(self._fitted.model))
        return as_shares(importances.by_class.sum(axis=0))

    @property
    def class_weight_(self) -> np.ndarray:
        return self._fitted.state.class_weight

    @property
    def history_(self) -> dict[str, np.ndarray]:
        return {name: own.copy() for name, own in self._fitted.state.history.items()}

    @property
    def n_iter_(self) -> int:
        return n_epochs(self._fitted.state.history)

    @property
    def best_epoch_(self) -> int | None:
        return self._fitted.state.best_epoch

    @property
    def n_features_in_(self) -> int:
        return self._fitted.schema.header.n_columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._fitted.schema.header.feature_names_in

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.encoding is not None
        return tags

    def _read_training_data(
        self,
        config: Config,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> TrainingData:
        labels, X = Labels.read(y, sample_weight), as_frame_or_matrix(X)
        labels.check_length(np.shape(X)[0])
        if expanded := expand_counts(X, labels):
            X, groups = take(X, expanded.rows), take(groups, expanded.rows)
            labels = expanded.labels
        check_classes(labels.classes[labels.totals > 0], "y")
        return TrainingData.from_table(self._read_first(config, X), labels, groups)

    def _read_first(self, config: Config, X: FrameOrMatrix) -> Table:
        """Infer the kind of each column, and read X."""
        return Table.from_training_data(
            X,
            raw=config.raw,
            categorical_features=self.categorical_features,
            column_kinds=self.column_kinds,
            ordered=constrained_columns(self.monotonic_cst, X),
        )

    def _read(self, X: Any) -> Table:
        """Check X against the training columns, and read it as they were read."""
        return self._fitted.model.schema.transform(X, self)


def _beyond_numbers(model: Model) -> list[str | int]:
    """Name the columns of which a model uses more than a matrix can hold."""
    schema, names = model.schema, []
    for j in range(schema.width if schema.kinds else 0):
        kind = schema.kind(j)
        is_lost = j >= schema.header.n_columns or kind.name == "text"
        if not kind.takes_floats or (is_lost and model.encoder.reads(j)):
            names.append(schema.name(j))
    return list(dict.fromkeys(names))


def _read_validation_data(
    training: TrainingData, X: Any, y: ArrayLike | None, weights: ArrayLike | None
) -> TrainingData | None:
    """Read the user's validation rows, if any, as the training rows were read."""
    if X is None and y is None and weights is None:
        return None
    if X is None or y is None:
        raise ValueError("A validation set needs both X_val and y_val.")
    try:
        labels = Labels.read(y, weights, training.labels.classes)
        table = training.table.schema.transform(X)
        labels.check_length(len(table))
    except ValueError as error:
        raise ValueError(f"In X_val, y_val or their weights: {error}") from error
    return TrainingData(table, labels)
