"""Fitting for both perceptrons."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from skimbal._mlp import sampling
from skimbal._mlp.fitted import FittedMLP
from skimbal._mlp.learn_encoding import learn_encoding
from skimbal._mlp.losses import best_constant
from skimbal._mlp.monitor import Validation
from skimbal._mlp.network import Layers, initial_layers
from skimbal._mlp.pilot import likeness
from skimbal._mlp.projection import make_projection
from skimbal._mlp.recipe import Recipe, class_weights, make_recipe
from skimbal._mlp.rows import Rows
from skimbal._mlp.stopping import Checkpoint
from skimbal._mlp.training import Training
from skimbal._validation import (
    check_classes,
    check_weights,
    encode_chunk_labels,
    encode_labels,
)

MIN_FIRST_ROWS = 10


class BaseMLP(FittedMLP):
    """An ensemble of perceptrons. Subclasses supply the options."""

    class_weight: Any
    early_stopping: str | bool
    prior_correction: bool
    random_state: Any
    _optimizer: Any

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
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
        recipe = make_recipe(self.get_params())
        classes, codes = encode_labels(y)
        with self._unchanged_on_failure():
            data = self._first_rows(X, classes, codes, sample_weight)
            check_classes(classes[data.totals > 0], "y")
            own = self._own_validation(X_val, y_val, sample_weight_val)
            stop_early = self._can_stop_early(recipe, data, own)
            rng = self._start(recipe, data)

            held, validation = None, None
            if own is not None:
                own.use(self._encoding)
                validation = Validation(own, None, rng)
            elif stop_early:
                n_members, fraction = recipe.n_estimators, recipe.validation_fraction
                held = sampling.hold_out(
                    data.groups, len(codes), n_members, fraction, rng
                )
                validation = Validation(data, held, rng)
            data.keep_features()
            if recipe.max_epochs is None:
                pilot = partial(likeness, data, rng) if recipe.encoded else None
                schedule = sampling.budget(data.groups, recipe.batch_size, pilot, rng)
            else:
                schedule = sampling.passes(data.groups, recipe.max_epochs, rng)
            training = self._training(recipe, data, schedule, held, rng)
            self._keep(recipe, *training.run(validation, stop_early))
        return self

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train for one pass over these rows, going on from any earlier fit.

        The first call fixes the encoding, so its rows should be typical. No rows are
        held out, so there is no early stopping, and the calibration of an earlier `fit`
        is dropped. ``"balanced"`` weights follow all the rows seen so far.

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
        recipe = make_recipe(self.get_params())
        known = getattr(self, "classes_", None)
        classes, codes = encode_chunk_labels(y, classes, known)
        with self._unchanged_on_failure():
            if known is None:
                data = self._first_rows(X, classes, codes, sample_weight)
                if recipe.encoded and self._n_rows < MIN_FIRST_ROWS:
                    raise ValueError(
                        f"The first chunk fixes the encoding, but has only "
                        f"{self._n_rows} rows. Pass at least {MIN_FIRST_ROWS}, "
                        "better a thousand, or use encoding=None."
                    )
                self._start(recipe, data)
            else:
                self._check_same_architecture(recipe)
                data = self._rows(X, codes, sample_weight)
                self._count(data)
                data.use(self._encoding)
            rng = np.random.default_rng([self._seed, self._n_rows])
            schedule = sampling.passes(data.groups, 1, rng)
            training = self._training(recipe, data, schedule, None, rng)
            layers, _, history = training.run(None, stop_early=False)
            unmeasured = dict.fromkeys(self.history_, np.nan) | history
            history = {
                k: np.r_[self.history_.get(k, []), v] for k, v in unmeasured.items()
            }
            self._keep(recipe, layers, None, history)
            self._optimizer = training.engine.export()
        return self

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _rows(
        self, X: Any, codes: np.ndarray, weights: Any, reset: bool = False
    ) -> Rows:
        X = self._read(X, reset)
        if X.shape[0] != len(codes):
            raise ValueError(f"X has {X.shape[0]} rows, but y has {len(codes)}.")
        weights = check_weights(weights, len(codes))
        return Rows(X, codes, weights, len(self.classes_))

    def _first_rows(
        self, X: Any, classes: np.ndarray, codes: np.ndarray, weights: Any
    ) -> Rows:
        self.classes_ = classes
        self._totals, self._n_rows = np.zeros(len(classes)), 0
        data = self._rows(X, codes, weights, reset=True)
        self._count(data)
        return data

    def _count(self, data: Rows) -> None:
        self._totals = self._totals + data.totals
        self._n_rows += sum(map(len, data.groups))
        self.class_weight_ = class_weights(
            self.class_weight, self.classes_, self._totals
        )

    def _own_validation(self, X: Any, y: Any, weights: Any) -> Rows | None:
        if X is None and y is None and weights is None:
            return None
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        try:
            return self._rows(X, encode_labels(y, self.classes_)[1], weights)
        except ValueError as error:
            raise ValueError(f"In X_val, y_val or their weights: {error}") from error

    def _can_stop_early(self, recipe: Recipe, data: Rows, own: Rows | None) -> bool:
        """Return whether to stop early, which needs two classes to validate on."""
        if not self.early_stopping:
            return False
        if own is not None:
            check_classes(self.classes_[own.totals > 0], "y_val")
            return True
        splits = sampling.can_split(data.groups, recipe.validation_fraction)
        if self.early_stopping != "auto" and not splits.all():
            k = splits.argmin()
            raise ValueError(
                f"Class {self.classes_.tolist()[k]!r} has {len(data.groups[k])} rows, "
                f"too few to hold out {recipe.validation_fraction:.0%} of them. "
                "Use early_stopping='auto' or False, or pass X_val."
            )
        return splits.sum() >= 2

    def _start(self, recipe: Recipe, data: Rows) -> np.random.Generator:
        """Learn the encoding and draw the networks."""
        self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        rng = np.random.default_rng(self._seed)
        self._encoding = None
        if recipe.encoded:
            self._encoding = learn_encoding(
                data.X, data.codes, data.groups, self._levels, rng
            )
        data.use(self._encoding)
        weighted = self.class_weight_ * np.maximum(
            data.totals, data.totals.sum() / (self._n_rows + 1)
        )
        output = best_constant(weighted / weighted.sum(), recipe.gamma)
        sizes = data.n_features, *recipe.hidden_layer_sizes
        self._layers = initial_layers(sizes, recipe.n_estimators, output, rng)
        self._optimizer = None
        self.history_: dict[str, np.ndarray] = {}
        return rng

    def _check_same_architecture(self, recipe: Recipe) -> None:
        fitted = tuple(bias.shape[1] for _, bias in self._layers[:-1])
        before = fitted, len(self._layers[0][1]), self._encoded
        if (recipe.hidden_layer_sizes, recipe.n_estimators, recipe.encoded) != before:
            raise ValueError(
                "hidden_layer_sizes, n_estimators and encoding cannot change between "
                "calls to partial_fit. Set them back, or call fit to start again."
            )

    def _training(
        self,
        recipe: Recipe,
        data: Rows,
        schedule: sampling.Schedule,
        held: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Training:
        from skimbal._mlp.engine import Engine  # imports TensorFlow

        n_rows = schedule.n_epochs * schedule.rows_per_epoch
        engine = Engine(recipe, self._layers, n_rows, rng, self._optimizer)
        totals = self._totals / self._n_rows
        return Training(
            recipe, engine, data, schedule, held, self.class_weight_, totals
        )

    def _keep(
        self,
        recipe: Recipe,
        layers: Layers,
        best: Checkpoint | None,
        history: dict[str, np.ndarray],
    ) -> None:
        self._layers = [(k, bias.astype(np.float64)) for k, bias in layers]
        self._projection = make_projection(self._encoding, layers[0][0])
        scale, offsets = 1.0, np.zeros(self._layers[-1][1].shape[1])
        self.best_epoch_ = None
        if best is not None:
            scale, offsets, _ = best.calibration
            self.best_epoch_ = best.epoch
        if self.prior_correction:
            shift = np.log(self.class_weight_)
            offsets = offsets - (np.diff(shift) if len(shift) == 2 else shift)
        self._output = recipe.gamma, scale, offsets
        self.history_, self.n_iter_ = history, len(history["loss"])
