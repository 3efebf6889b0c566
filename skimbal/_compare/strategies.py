"""The default strategies, each able to take a raw table."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Perceptron
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skimbal._columns.schema import Table
from skimbal._compare.smote import AfterSmote
from skimbal._encoding.fit import MAX_ONE_HOT, fit_encoder
from skimbal._encoding.training_data import TrainingData
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels
from skimbal.discriminant import FisherDiscriminant
from skimbal.networks import FocalMLPClassifier, WeightedMLPClassifier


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


class _Encoder(TransformerMixin, BaseEstimator):
    """Reads a table and derives columns as the networks do, for a model without bins.

    Numbers are imputed and standardised, and frequent levels are one-hot encoded.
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
                "levels",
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
