"""What a network estimator keeps of its training."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from skimbal._columns.lenient import LenientTable
from skimbal._columns.schema import Schema
from skimbal._mlp.buffer import Buffer
from skimbal._mlp.drift import find_drift
from skimbal._mlp.explain import Explainer
from skimbal._mlp.fit import FitResult
from skimbal._mlp.importances import Importances, measure_importances
from skimbal._mlp.model import Model
from skimbal._mlp.predict import Predictor
from skimbal._mlp.reference import Reference, watched_columns
from skimbal._mlp.state import TrainingState
from skimbal._persistence.codec import saved_as
from skimbal._utils.drift import Drift


@saved_as("Ambiguity")
@dataclass(frozen=True)
class Ambiguity:
    """A column that is left unused until a later chunk shows how to read it."""

    column: int
    message: str


@saved_as("Stream")
@dataclass(frozen=True)
class Stream:
    """What `partial_fit` needs in order to change the features that it chose."""

    # The rows so far, until they fill it. Later, recent cells of columns that wait.
    buffer: Buffer | None
    n_fitted: int  # how many of its rows the features were chosen from
    is_stale: bool  # whether a chunk since then had cells that the features ignore
    constant: np.ndarray  # the columns that had one value or one word then, or none
    ambiguities: tuple[Ambiguity, ...]

    @property
    def first_rows(self) -> Buffer | None:
        """The stream's rows so far, while the features may be chosen again."""
        return self.buffer if self.n_fitted else None

    @property
    def late_rows(self) -> Buffer | None:
        """The rows that are kept after that, for the columns which lack features."""
        return None if self.n_fitted else self.buffer


@saved_as("FittedMLP")
@dataclass(frozen=True)
class FittedMLP:
    """A trained model, with summaries of its rows and the state of any stream."""

    state: TrainingState
    importances: Importances | None  # None in a model that was saved without them
    stream: Stream | None = None  # None after `fit`, and without an encoding
    reference: Reference | None = None  # None in a model that was saved before 0.4

    @classmethod
    def from_result(cls, result: FitResult) -> Self:
        """Summarise the rows that a new model was trained on."""
        model = result.state.model
        importances = measure_importances(result.state, result.encoded)
        columns = watched_columns(model.schema, importances.by_class)
        reference = Reference.fit(result.encoded.data, model, columns)
        return cls(result.state, importances, reference=reference)

    def with_result(self, result: FitResult) -> Self:
        """Take on a model that was trained further, and summarise its new rows."""
        importances = measure_importances(
            result.state, result.encoded, self.importances
        )
        reference = self.reference
        if reference is not None:
            reference = reference.partial_fit(result.encoded.data, self.state.model)
        return type(self)(result.state, importances, self.stream, reference)

    def drift(self, X: Any, estimator: BaseEstimator) -> Drift:
        """Compare X with the training rows. Messages about it name the `estimator`."""
        if self.reference is None or self.importances is None:
            raise ValueError(
                "This model was saved before skimbal 0.4, and has no summary of its "
                "training rows. It must be refitted for drift: call fit again."
            )
        batch = LenientTable.read(X, self.model.schema, estimator)
        return find_drift(batch, self.reference, self.predictor, self.importances)

    @property
    def classes(self) -> np.ndarray:
        return self.state.classes

    @property
    def schema(self) -> Schema:
        return self.state.model.schema

    @property
    def model(self) -> Model:
        """The model to predict with. There is none while a column is ambiguous."""
        if self.stream is not None and self.stream.ambiguities:
            raise ValueError(
                f"{self.stream.ambiguities[0].message} Or go on with partial_fit until "
                "a chunk settles it."
            )
        return self.state.model

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, is_monotonic=self.state.monotonic_cst is not None)

    @cached_property
    def explainer(self) -> Explainer:
        means = None if self.importances is None else self.importances.column_means
        return Explainer(self.model, means)
