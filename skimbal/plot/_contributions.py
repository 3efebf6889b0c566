"""From an estimator and rows to what `ExplanationDisplay` draws.

`ExplainedEstimator` finds the model and the threshold inside an estimator.
`ClassContributions` is the part of the result that is about one class. The functions
after it rank the cells that are shown beside the contributions.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_series
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit, logit
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skimbal._columns.containers import Column, UniqueValues
from skimbal._columns.formatting import format_cell
from skimbal._columns.inference import fit_kind
from skimbal._mlp.estimator import BaseMLP
from skimbal._utils.arrays import Label, Matrix, to_dense
from skimbal._utils.explanation import Explanation, FlaggedExplanation, select_classes
from skimbal._utils.labels import Labels, positive_class
from skimbal._utils.unwrap import LastStep, unwrap
from skimbal.discriminant import FisherDiscriminant
from skimbal.plot._scores import GoalSummary
from skimbal.tuner import ThresholdTuner

KEYS = ("values", "base_values", "data", "feature_names")


@dataclass(frozen=True)
class ExplainedEstimator:
    """A model that explains, the steps before it, and any tuners around them."""

    last_step: LastStep
    tuners: list[ThresholdTuner]  # from the outermost, which decides

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator) -> Self:
        """Take a fitted estimator apart."""
        last_step = LastStep.from_estimator(estimator)
        check_is_fitted(model := last_step.estimator)
        if not isinstance(model, BaseMLP | FisherDiscriminant):
            raise TypeError(
                f"{type(model).__name__} has no explain method of skimbal's. Pass a "
                "network or a FisherDiscriminant, bare or inside a ThresholdTuner, a "
                "pipeline or a search with refit."
            )
        steps = unwrap(estimator, fitted=True)
        return cls(last_step, [step.estimator for step in steps if step.is_tuner])

    @property
    def model(self) -> BaseMLP | FisherDiscriminant:
        return self.last_step.estimator

    def as_rows(self, X: ArrayLike) -> ArrayLike:
        """Turn a bare dict, Series or vector into one row. Leave all else as it is."""
        first_step = (*self.last_step.transformers, self.model)[0]
        if isinstance(X, Mapping) and not sparse.issparse(X):
            X = [X]
        # A vectoriser has no columns, and takes each item of X as a row.
        if not hasattr(first_step, "n_features_in_"):
            return X
        if is_pandas_series(X):
            return X.to_frame().T.infer_objects()
        if isinstance(X, list) and X and isinstance(X[0], Mapping):
            return X if isinstance(first_step, BaseMLP) else _frame_for(first_step, X)
        return X[None] if isinstance(X, np.ndarray) and X.ndim == 1 else X

    def class_to_explain(self, pos_label: Label | None) -> Label:
        """Return the class that was asked for, else the flagged or the rare one."""
        classes = self.model.classes_
        if self.tuners and len(classes) == 2:
            flagged = self.tuners[0].pos_label_
            if pos_label not in (None, flagged):
                raise ValueError(
                    f"The tuner flags {flagged!r}; got pos_label={pos_label!r}. Leave "
                    "it unset."
                )
            return flagged
        if pos_label is not None:
            return pos_label
        seen = Labels(classes, np.arange(len(classes)), self._class_totals)
        code = positive_class(seen, None)
        return classes.tolist()[seen.totals.argmin() if code is None else code]

    @property
    def threshold(self) -> float | None:
        """The log-odds of the flagged class from which the tuner flags a row."""
        if not self.tuners or len(self.model.classes_) > 2:
            return None
        tuner, *inner_tuners = self.tuners
        if GoalSummary.from_tuner(tuner).has_row_costs:
            return None
        if tuner.response_method_ == "predict_proba":
            return float(logit(float(tuner.threshold_)))
        # The margins of a tuner within the tuner are not log-odds.
        return None if inner_tuners else float(tuner.threshold_)

    @property
    def is_categorical(self) -> list[bool] | None:
        """For each column, whether the model reads it as a category."""
        if isinstance(self.model, FisherDiscriminant):
            return None
        return [kind == "category" for kind in self.model.column_kinds_.values()]

    @property
    def _class_totals(self) -> np.ndarray:
        if isinstance(self.model, FisherDiscriminant):
            return self.model._fitted.statistics.weights
        return self.model._fitted.state.class_totals


def _frame_for(
    first_step: BaseEstimator, records: list[Mapping[str, object]]
) -> ArrayLike:
    """Put records in a frame, for an estimator that takes none."""
    if not hasattr(first_step, "feature_names_in_"):
        raise ValueError(
            f"Records are matched to columns by name, but {type(first_step).__name__} "
            "was fitted without column names. Pass X in the form that it had in "
            "training."
        )
    import pandas as pd

    frame, names = pd.DataFrame(records), list(first_step.feature_names_in_)
    if absent := [name for name in names if name not in frame]:
        raise ValueError(f"The records of X lack the keys {absent}.")
    return frame[names]


@dataclass(frozen=True)
class ClassContributions:
    """What each cell adds to the score of one class."""

    values: Matrix  # (n_rows, n_columns)
    base: np.ndarray  # (n_rows,)
    data: Matrix
    names: list[str]
    label: Label
    are_log_odds: bool  # as with two classes

    @classmethod
    def from_explanation(
        cls,
        explanation: Explanation,
        classes: ArrayLike | None,
        pos_label: Label | None,
    ) -> Self:
        """Take the part of `explain`'s result that is about `pos_label`."""
        if not (isinstance(explanation, Mapping) and explanation.keys() >= set(KEYS)):
            raise ValueError(
                f"explanation must be a dict with the keys {KEYS}, as model.explain(X) "
                "returns. To start from a model, call from_estimator."
            )
        if isinstance(explanation, FlaggedExplanation):
            classes = explanation.classes if classes is None else classes
            if pos_label is None:
                pos_label = np.array(classes).tolist()[explanation.positive]
            explanation = explanation.for_second_class()
        values, base = explanation["values"], np.asarray(explanation["base_values"])
        n_classes = 2 if base.ndim == 1 else base.shape[1]
        labels = (
            list(range(n_classes)) if classes is None else np.array(classes).tolist()
        )
        if len(labels) != n_classes:
            raise ValueError(
                f"classes is {labels}, but the explanation is of {n_classes} classes. "
                "Pass the model's classes_."
            )
        if pos_label is not None and pos_label not in labels:
            raise ValueError(
                f"pos_label={pos_label!r} is not among the classes {labels}. Pass one "
                "of them, and with an explanation, classes=model.classes_ too."
            )
        code = n_classes - 1 if pos_label is None else labels.index(pos_label)
        own = select_classes(values, np.full(len(base), code))
        base = base[:, code] if n_classes > 2 else base if code else -base
        names = [
            format_cell(name)
            for name in np.asarray(explanation["feature_names"], object)
        ]
        data = explanation["data"]
        data = sparse.csr_array(data) if sparse.issparse(data) else np.asarray(data)
        return cls(own, base, data, names, labels[code], are_log_odds=n_classes == 2)

    def __len__(self) -> int:
        return len(self.base)

    @property
    def score_name(self) -> str:
        label = format_cell(self.label)
        label = f'"{label}"' if isinstance(self.label, str) else f"class {label}"
        return f"{'log-odds' if self.are_log_odds else 'score'} of {label}"

    def format_score(self, score: float) -> str:
        """Write a score and, if it has one of its own, its probability."""
        probability = f" ({100 * expit(score):.3g}%)" if self.are_log_odds else ""
        return f"{score:z.2f}{probability}"

    @property
    def importances(self) -> np.ndarray:
        """The mean absolute contribution of each column."""
        return np.asarray(abs(self.values).sum(axis=0)) / len(self)

    def top_columns(self, max_columns: int) -> np.ndarray:
        """Return the columns that matter most, in order, and none that adds nothing."""
        importances = self.importances
        order = np.argsort(-importances, kind="stable")[:max_columns]
        return order[importances[order] > 0]

    def values_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return to_dense(self.values[np.ix_(rows, columns)])

    def cells_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return to_dense(self.data[np.ix_(rows, columns)])


def cell_ranks(cells: np.ndarray, is_categorical: bool) -> np.ndarray:
    """Place numbers and dates, however written, between 0 and 1. All else is NaN."""
    with suppress(ValueError):  # too few cells may leave open how to read them
        declared = "category" if is_categorical else None
        kind, numbers = fit_kind(Column("", list(cells)), declared)
        if kind.name in ("number", "date"):
            ranks = rankdata(numbers, nan_policy="omit")
            ranks -= np.nanmin(ranks)
            return ranks / (np.nanmax(ranks) or np.nan)
    return np.full(len(cells), np.nan)


def top_cell(cells: np.ndarray, values: np.ndarray) -> str | None:
    """Name the cell with the highest mean contribution, if that is positive.

    The means are smoothed toward zero, so that a rare value does not win by luck.
    """
    codes = UniqueValues.from_cells(list(cells)).inverse + 1
    means = np.bincount(codes, values) / (np.bincount(codes) + 2)
    if means.max() <= 0:
        return None
    return format_cell(cells[np.argmax(codes == means.argmax())])
