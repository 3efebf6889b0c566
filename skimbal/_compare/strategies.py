"""The default strategies, each able to take a raw table."""

from typing import Any, Self

from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Perceptron
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skimbal._compare.smote import AfterSmote
from skimbal._core.arrays import Matrix
from skimbal._table.forms import as_frame_or_matrix
from skimbal._table.schema import Schema
from skimbal.discriminant import FisherDiscriminant
from skimbal.networks import FocalMLPClassifier, WeightedMLPClassifier


def default_strategies(X: Any, seed: int) -> dict[str, BaseEstimator]:
    """Return the strategies by name."""
    # Imported here to keep `import skimbal` quick.
    from imblearn.ensemble import BalancedRandomForestClassifier

    encode = _Reader(), _encoder(X)
    network = WeightedMLPClassifier(class_weight=None, random_state=seed)
    forest = BalancedRandomForestClassifier(random_state=seed)
    return {
        "MLP": network,
        "Weighted MLP": WeightedMLPClassifier(random_state=seed),
        "Focal MLP": FocalMLPClassifier(random_state=seed),
        "SMOTE + MLP": make_pipeline(*encode, AfterSmote(network, seed)),
        "Balanced forest": make_pipeline(*encode, forest),
        "Fisher": make_pipeline(*encode, FisherDiscriminant(shrinkage="auto")),
        "Perceptron": make_pipeline(*encode, Perceptron(random_state=seed)),
    }


class _Reader(TransformerMixin, BaseEstimator):
    """Reads a table as the networks do: times as numbers, and text as codes."""

    def fit(self, X: Any, y: object = None) -> Self:
        self.schema_ = Schema.learn(as_frame_or_matrix(X))
        return self

    def transform(self, X: Any) -> Matrix:
        return self.schema_.read(as_frame_or_matrix(X)).values


def _encoder(X: Any) -> ColumnTransformer:
    """Return a step that imputes and scales numbers, and one-hot encodes text."""
    kinds = Schema.learn(as_frame_or_matrix(X)).kinds or ()
    text = [j for j, kind in enumerate(kinds) if kind.name == "category"]
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(with_mean=not issparse(X)),
    )
    encoder = ColumnTransformer([("text", one_hot, text)], remainder=numbers)
    return encoder.set_output(transform="default")
