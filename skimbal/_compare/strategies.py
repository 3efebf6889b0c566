"""The default strategies, each able to take a raw table."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Perceptron
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from skimbal._columns.schema import Table
from skimbal._encoding.fit import MAX_ONE_HOT, fit_encoder
from skimbal._encoding.training_data import TrainingData
from skimbal._groups.cells import Cells
from skimbal._groups.related import find_related_rows
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels
from skimbal._utils.splits import hold_out
from skimbal.discriminant import FisherDiscriminant
from skimbal.networks import FocalMLPClassifier, WeightedMLPClassifier

VALIDATION_FRACTION = 0.2


def default_strategies(seed: int) -> dict[str, BaseEstimator]:
    """Return the strategies by name."""
    # Imported here to keep `import skimbal` quick.
    from imblearn.ensemble import BalancedRandomForestClassifier

    network = WeightedMLPClassifier(class_weight=None, random_state=seed)
    forest = BalancedRandomForestClassifier(random_state=seed)
    return {
        "MLP": network,
        "Weighted MLP": WeightedMLPClassifier(random_state=seed),
        "Focal MLP": FocalMLPClassifier(random_state=seed),
        "SMOTE + MLP": make_pipeline(_Encoder(), AfterSmote(network, seed)),
        "Balanced forest": make_pipeline(_Encoder(), forest),
        "Fisher": make_pipeline(_Encoder(), FisherDiscriminant(shrinkage="auto")),
        "Perceptron": make_pipeline(_Encoder(), Perceptron(random_state=seed)),
    }


class AfterSmote(ClassifierMixin, BaseEstimator):
    """Fits `network` on a numeric matrix whose classes SMOTE has balanced.

    The network's validation rows are held out first, so SMOTE never sees them.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, network: BaseEstimator, random_state: int) -> None:
        self.network = network
        self.random_state = random_state

    def fit(self, X: Matrix, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        from imblearn.over_sampling import SMOTE  # late, to keep `import skimbal` quick

        labels, rng = Labels.read(y), np.random.default_rng(self.random_state)
        row_groups = find_related_rows(Cells.from_data(X), labels, groups).groups
        held = hold_out(labels, row_groups, VALIDATION_FRACTION, 1, rng, 5)[:, 0]
        network, validation = clone(self.network), {}
        if np.count_nonzero(labels[held].sizes) < 2:
            held[:] = False
            network.set_params(early_stopping=False)
        else:
            y_val = labels[held].y
            weights = compute_sample_weight("balanced", y_val)  # as SMOTE's classes are
            validation = {
                "X_val": X[held],
                "y_val": y_val,
                "sample_weight_val": weights,
            }

        rows, y = X[~held], labels[~held].y
        if n_neighbours := min(5, labels[~held].sizes.min() - 1):
            smote = SMOTE(k_neighbors=int(n_neighbours), random_state=self.random_state)
            rows, y = smote.fit_resample(rows, y)
        self.network_, self.classes_ = (
            network.fit(rows, y, **validation),
            labels.classes,
        )
        return self

    def predict_proba(self, X: Matrix) -> np.ndarray:
        return self.network_.predict_proba(X)

    def predict(self, X: Matrix) -> np.ndarray:
        return self.network_.predict(X)


class _Encoder(TransformerMixin, BaseEstimator):
    """Reads a table and derives columns as the networks do, for a model without bins.

    Numbers are imputed and standardised, and frequent categories are one-hot encoded.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        self.fit_transform(X, y, groups)
        return self

    def fit_transform(
        self, X: Any, y: ArrayLike, groups: ArrayLike | None = None
    ) -> Matrix:
        table, labels = Table.from_training_data(X), Labels.read(y)
        data = TrainingData.from_table(table, labels, groups)
        encoded = fit_encoder(data, np.random.default_rng(0))
        self.schema_, self.encoder_ = table.schema, encoded.encoder

        kinds = list(table.schema.column_kinds().values())
        one_hot = OneHotEncoder(
            handle_unknown="ignore", sparse_output=False, max_categories=MAX_ONE_HOT + 1
        )
        numbers = make_pipeline(
            SimpleImputer(
                strategy="median", add_indicator=True, keep_empty_features=True
            ),
            StandardScaler(with_mean=not issparse(table.values)),
        )
        steps = [
            (
                "categories",
                one_hot,
                [j for j, kind in enumerate(kinds) if kind == "category"],
            ),
            ("texts", "drop", list(table.texts)),
        ]
        self.columns_ = ColumnTransformer(steps, remainder=numbers)
        return self.columns_.set_output(transform="default").fit_transform(
            encoded.matrix[:]
        )

    def transform(self, X: Any) -> Matrix:
        return self.columns_.transform(
            self.encoder_.augment(self.schema_.transform(X))[:]
        )
