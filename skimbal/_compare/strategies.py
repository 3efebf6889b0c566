"""The default strategies, each able to take a raw table."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import Perceptron
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.class_weight import compute_sample_weight

from skimbal._groups.cells import Cells
from skimbal._groups.related import find_related_rows
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels
from skimbal._utils.splits import hold_out
from skimbal.discriminant import FisherDiscriminant
from skimbal.networks import FocalMLPClassifier, WeightedMLPClassifier
from skimbal.preprocessing import TableEncoder

VALIDATION_FRACTION = 0.2


def default_strategies(seed: int) -> dict[str, BaseEstimator]:
    """Return the strategies by name."""
    # Imported here to keep `import skimbal` quick.
    from imblearn.ensemble import BalancedRandomForestClassifier

    network = WeightedMLPClassifier(class_weight=None, random_state=seed)
    forest = BalancedRandomForestClassifier(random_state=seed)

    def encoded(classifier: BaseEstimator) -> Pipeline:
        return make_pipeline(TableEncoder(random_state=seed), classifier)

    return {
        "MLP": network,
        "Weighted MLP": WeightedMLPClassifier(random_state=seed),
        "Focal MLP": FocalMLPClassifier(random_state=seed),
        "SMOTE + MLP": encoded(AfterSmote(network, seed)),
        "Balanced forest": encoded(forest),
        "Fisher": encoded(FisherDiscriminant(shrinkage="auto")),
        "Perceptron": encoded(Perceptron(random_state=seed)),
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
