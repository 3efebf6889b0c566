"""The default strategies, each able to take a raw table."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.pipeline import Pipeline, make_pipeline

from skimbal._groups.cells import Cells
from skimbal._groups.related import find_related_rows
from skimbal._utils.arrays import Matrix, dense_columns
from skimbal._utils.labels import Labels
from skimbal._utils.splits import hold_out
from skimbal.discriminant import FisherDiscriminant
from skimbal.networks import FocalMLPClassifier, WeightedMLPClassifier
from skimbal.preprocessing import TableEncoder

VALIDATION_FRACTION = 0.2
# A column that is scaled by this has no say in which rows are neighbours.
_NEGLIGIBLE = 2.0**-60


def default_strategies(seed: int, *, is_sparse: bool) -> dict[str, BaseEstimator]:
    """Return the strategies by name."""
    # Imported here to keep `import skimbal` quick.
    from imblearn.ensemble import BalancedRandomForestClassifier

    def weighted(classifier: BaseEstimator) -> BaseEstimator:
        with config_context(enable_metadata_routing=True):
            return classifier.set_fit_request(sample_weight=True)

    def encoded(classifier: BaseEstimator) -> Pipeline:
        return make_pipeline(TableEncoder(random_state=seed), weighted(classifier))

    network = WeightedMLPClassifier(class_weight=None, random_state=seed)
    forest = BalancedRandomForestClassifier(random_state=seed)
    return {
        "MLP": weighted(network),
        "Weighted MLP": weighted(WeightedMLPClassifier(random_state=seed)),
        "Focal MLP": weighted(FocalMLPClassifier(random_state=seed)),
        "SMOTE + MLP": encoded(AfterSmote(network, seed)),
        "Balanced forest": encoded(forest),
        "Fisher": encoded(FisherDiscriminant(shrinkage="auto")),
        "Perceptron": encoded(Perceptron(random_state=seed)),
        "Logistic regression": encoded(LogisticRegression(C=0.1, solver="newton-cg")),
        "Boosted trees": encoded(_boosted_trees(seed, is_sparse=is_sparse)),
    }


def _boosted_trees(seed: int, *, is_sparse: bool) -> BaseEstimator:
    """Return gradient boosting, regularised for a class of few rows."""
    from sklearn import ensemble  # late, to keep `import skimbal` quick

    shared = {"min_samples_leaf": 5, "max_features": 0.3, "random_state": seed}
    if is_sparse:  # which the faster, histogram-based trees refuse
        return ensemble.GradientBoostingClassifier(**shared)
    return ensemble.HistGradientBoostingClassifier(
        learning_rate=0.05, l2_regularization=1, early_stopping=False, **shared
    )


class AfterSmote(ClassifierMixin, BaseEstimator):
    """Fits `network` on a numeric matrix whose classes SMOTE has balanced.

    The network's validation rows are held out first, so SMOTE never sees them.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, network: BaseEstimator, random_state: int) -> None:
        self.network = network
        self.random_state = random_state

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        labels = Labels.read(y, sample_weight)
        rng = np.random.default_rng(self.random_state)
        row_groups = find_related_rows(Cells.from_data(X), labels, groups).groups
        held = hold_out(labels, row_groups, VALIDATION_FRACTION, 1, rng, 5)[:, 0]
        network, metadata = clone(self.network), {}
        if np.count_nonzero(labels[held].sizes) < 2:
            held[:] = False
            network.set_params(early_stopping=False)
        else:
            metadata = {
                "X_val": X[held],
                "y_val": labels[held].y,
                "sample_weight_val": _balanced_weights(labels[held]),
            }

        rows, resampled = self._oversample(X[~held], labels[~held])
        if labels.weights is not None:
            metadata["sample_weight"] = _balanced_weights(resampled)
        network.fit(rows, resampled.y, **metadata)
        self.network_, self.classes_ = network, labels.classes
        return self

    def predict_proba(self, X: Matrix) -> np.ndarray:
        return self.network_.predict_proba(X)

    def predict(self, X: Matrix) -> np.ndarray:
        return self.network_.predict(X)

    def _oversample(self, X: Matrix, labels: Labels) -> tuple[Matrix, Labels]:
        """Apply SMOTE, which interpolates a row's weight along with its features."""
        from imblearn.over_sampling import SMOTE  # late, to keep `import skimbal` quick

        if not (n_neighbours := int(min(5, labels.sizes.min() - 1))):
            return X, labels
        smote = SMOTE(k_neighbors=n_neighbours, random_state=self.random_state)
        column = _NEGLIGIBLE * labels.row_weights[:, np.newaxis]
        joined = (
            sparse.hstack([X, column], "csr")
            if sparse.issparse(X)
            else np.hstack([X, column])
        )
        joined, codes = smote.fit_resample(joined, labels.codes)
        weights = dense_columns(joined, [X.shape[1]])[:, 0] / _NEGLIGIBLE
        return joined[:, :-1], Labels(labels.classes, codes, weights)


def _balanced_weights(labels: Labels) -> np.ndarray:
    """Scale the weights so that the classes weigh the same, as SMOTE intends."""
    per_class = len(labels) / np.count_nonzero(labels.sizes)
    return labels.row_weights * per_class / labels.totals[labels.codes]
