"""The default strategies, each able to take a raw table."""

from typing import Any, Self

from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Perceptron
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skimbal._fisher.discriminant import FisherDiscriminant
from skimbal._mlp.classifiers import FocalMLPClassifier, WeightedMLPClassifier
from skimbal._mlp.reading import as_table, learn_levels, read


def default_strategies(X: Any, fewest: int, random_state: Any) -> dict[str, Any]:
    """Return the strategies, for fits that have `fewest` rows or more of each class."""
    # Imported here to keep `import skimbal` quick.
    from imblearn.ensemble import BalancedRandomForestClassifier
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline as with_sampler

    seed, encode = {"random_state": random_state}, [_Reader(), _encoder(X)]
    network = WeightedMLPClassifier(class_weight=None, **seed)
    smote = SMOTE(k_neighbors=min(5, fewest - 1), **seed)
    forest = BalancedRandomForestClassifier(**seed)
    return {
        "MLP": network,
        "Weighted MLP": WeightedMLPClassifier(**seed),
        "Focal MLP": FocalMLPClassifier(**seed),
        "SMOTE + MLP": with_sampler(*encode, smote, network),
        "Balanced forest": make_pipeline(*encode, forest),
        "Fisher": make_pipeline(*encode, FisherDiscriminant(shrinkage="auto")),
        "Perceptron": make_pipeline(*encode, Perceptron(**seed)),
    }


class _Reader(TransformerMixin, BaseEstimator):
    """Reads a table as the networks do: times as numbers, and text as codes."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.levels_ = learn_levels(X)
        return self

    def transform(self, X: Any) -> Any:
        return read(as_table(X), self.levels_, encoded=True)


def _encoder(X: Any) -> ColumnTransformer:
    """Return a step that imputes and scales numbers, and one-hot encodes text."""
    text = [j for j, levels in enumerate(learn_levels(X) or []) if levels is not None]
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(with_mean=not issparse(X)),
    )
    encoder = ColumnTransformer([("text", one_hot, text)], remainder=numbers)
    return encoder.set_output(transform="default")
