"""The methods of both network estimators."""

from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state

from skimbal._columns.containers import FrameOrMatrix, as_frame_or_matrix, copy_cells
from skimbal._columns.inference import ColumnSelection
from skimbal._columns.schema import Table
from skimbal._encoding.directions import Constraints, read_directions
from skimbal._mlp.train.examples import Examples
from skimbal._mlp.train.fitting import train, train_further, untrained
from skimbal._mlp.train.intake import Intake
from skimbal._mlp.train.kinship import Kinship
from skimbal._mlp.train.member_scores import holds_out_enough, score_held_out
from skimbal._mlp.train.recipe import Recipe
from skimbal._mlp.train.result import TrainedModel
from skimbal._mlp.train.validation import Validation
from skimbal._utils.arrays import Seed, take
from skimbal._utils.backend import start_tensorflow
from skimbal._utils.base import LogOddsClassifier
from skimbal._utils.explanation import Explanation
from skimbal._utils.groups import expand_counts
from skimbal._utils.labels import Labels, check_classes
from skimbal._utils.out_of_fold import OutOfFold

if TYPE_CHECKING:
    import keras

MIN_FIRST_ROWS = 10
_METHODS = "fit", "decision_function", "predict_proba"


class BaseMLP(LogOddsClassifier[TrainedModel]):
    """An ensemble of perceptrons. Subclasses supply the options."""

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
            The rows of one group are held out together, as copies of a row always are.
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
        recipe = Recipe.of(self.get_params())
        intake = self._take_in(recipe, X, y, sample_weight, groups)
        self._train(recipe, intake, X_val, y_val, sample_weight_val)
        return self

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
        recipe = Recipe.of(self.get_params())
        if (
            any(value is not None for value in others.values())
            or any(getattr(type(self), m) is not getattr(BaseMLP, m) for m in _METHODS)
            or not recipe.early_stopping
        ):
            return None
        intake = self._take_in(recipe, X, y, sample_weight, groups)
        if not (intake.is_as_given and holds_out_enough(recipe, intake.kinship)):
            return None
        validation = cast(Validation, self._train(recipe, intake))
        return score_held_out(self._fitted.model, validation, intake.kinship)

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one pass over these rows, going on from any earlier fit.

        The first call fixes which features there are, so its rows should be typical.
        Later calls add their levels and labels to the statistics. No rows are
        held out, so there is no early stopping; the calibration of an earlier `fit` is
        kept. A call moves the model in proportion to its rows, and ``"balanced"``
        weights follow all the rows seen so far.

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
        recipe = Recipe.of(self.get_params())
        known = getattr(self, "classes_", None)
        labels = Labels.read_chunk(y, sample_weight, classes, known)
        X = as_frame_or_matrix(X)
        labels.check_length(np.shape(X)[0])
        if known is None:
            _check_first_chunk(recipe, labels)
            table, seed = self._read_first(X, recipe), self._draw_seed()
            rng = np.random.default_rng(seed)
            intake = Intake.of(table, labels, None, self.monotonic_cst)
            examples = intake.encode(recipe, rng)
            start = untrained(recipe, examples, seed, rng)
        else:
            start = self._fitted
            schema, n_classes = start.model.schema, len(labels.classes)
            directions = read_directions(self.monotonic_cst, schema, n_classes)
            recipe.check_architecture(start.model, directions)
            table = schema.partial_fit(X, self).transform(X, self)
            evidence = Kinship.find(table, labels, None).evidence(table, labels)
            chunk = start.model.encoder.including(evidence)
            examples = Examples(table.schema, labels, chunk.encoder, chunk.values)
        self._result = train_further(recipe, start, examples).surveying(examples)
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
        return self._fitted.scorer.scores(self._read(X))

    def explain(self, X: ArrayLike) -> Explanation:
        """Split each row's log-odds among the columns of X.

        The contributions approximate the Shapley values of the game in which an absent
        column's features take their means in training. For sparse X an absent column
        is zero instead, so that the result is sparse too. The columns are dealt into
        two halves, whose Shapley values are exact, and DeepLIFT's rescale rule splits
        each half's among its columns.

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
        table = self._read(X)
        data = copy_cells(as_frame_or_matrix(X), table.schema.header)
        return self._fitted.explainer.explain(table, data)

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
        if not model.schema.takes_matrix:
            raise ValueError(
                "A Keras model takes numbers, but this one was fitted on text or "
                "category columns. Encode them first, as with OneHotEncoder."
            )
        start_tensorflow()
        from skimbal._mlp.serve.export import to_keras  # imports TensorFlow

        return to_keras(model)

    @property
    def column_kinds_(self) -> dict[str | int, str]:
        return self._fitted.model.schema.column_kinds()

    @property
    def feature_importances_(self) -> np.ndarray:
        return self._fitted.importances

    @property
    def class_weight_(self) -> np.ndarray:
        return self._fitted.class_weight

    @property
    def history_(self) -> dict[str, np.ndarray]:
        return self._fitted.history.to_dict()

    @property
    def n_iter_(self) -> int:
        return len(self._fitted.history)

    @property
    def best_epoch_(self) -> int | None:
        return self._fitted.best_epoch

    @property
    def n_features_in_(self) -> int:
        return self._fitted.model.schema.header.n_columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._fitted.model.schema.header.feature_names_in

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.encoding is not None
        return tags

    def _take_in(
        self,
        recipe: Recipe,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> Intake:
        labels, X = Labels.read(y, sample_weight), as_frame_or_matrix(X)
        labels.check_length(np.shape(X)[0])
        is_as_given = True
        if expanded := expand_counts(X, labels):
            is_as_given = np.array_equal(expanded.rows, np.arange(len(labels)))
            X, groups = take(X, expanded.rows), take(groups, expanded.rows)
            labels = expanded.labels
        check_classes(labels.classes[labels.totals > 0], "y")
        table = self._read_first(X, recipe)
        return Intake.of(table, labels, groups, self.monotonic_cst, is_as_given)

    def _train(
        self,
        recipe: Recipe,
        intake: Intake,
        X_val: object = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Validation | None:
        """Train and keep new networks, and return what they were validated on."""
        seed = self._draw_seed()
        rng = np.random.default_rng(seed)
        examples = intake.encode(recipe, rng)
        own = _read_validation(examples, X_val, y_val, sample_weight_val)
        start = untrained(recipe, examples, seed, rng)
        validation = Validation.of(examples, intake.kinship, own, recipe, rng)
        trained = train(recipe, start, examples, intake.kinship, validation, rng)
        self._result = trained.surveying(examples)
        return validation

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _read_first(self, X: FrameOrMatrix, recipe: Recipe) -> Table:
        declared = self.categorical_features
        return Table.from_training_data(
            X, raw=recipe.raw, categorical_features=declared
        )

    def _read(self, X: Any) -> Table:
        """Check X against the training columns, and read it as they were read."""
        return self._fitted.model.schema.transform(X, self)


def _read_validation(
    training: Examples, X: Any, y: ArrayLike | None, weights: ArrayLike | None
) -> Examples | None:
    """Read the user's validation rows, if any, as the training rows were read."""
    if X is None and y is None and weights is None:
        return None
    if X is None or y is None:
        raise ValueError("A validation set needs both X_val and y_val.")
    schema, encoder = training.schema, training.encoder
    try:
        labels = Labels.read(y, weights, training.labels.classes)
        table = schema.transform(X)
        labels.check_length(len(table))
        return Examples(schema, labels, encoder, encoder.values(table))
    except ValueError as error:
        raise ValueError(f"In X_val, y_val or their weights: {error}") from error


def _check_first_chunk(recipe: Recipe, labels: Labels) -> None:
    if not recipe.raw and (n_rows := labels.sizes.sum()) < MIN_FIRST_ROWS:
        raise ValueError(
            f"The first chunk fixes the encoding, but has only {n_rows} rows. Pass at "
            f"least {MIN_FIRST_ROWS}, better a thousand, or use encoding=None."
        )
