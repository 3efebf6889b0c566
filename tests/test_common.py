"""What holds for every estimator."""

import inspect
import pickle

import numpy as np
import pytest
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from numpydoc.docscrape import NumpyDocString
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import skimbal
from skimbal import (
    FisherDiscriminant,
    FocalMLPClassifier,
    ThresholdTuner,
    WeightedMLPClassifier,
)

SMALL = {"hidden_layer_sizes": (16,), "n_estimators": 2, "batch_size": 64}
ESTIMATORS = [
    FocalMLPClassifier(random_state=0, **SMALL),
    WeightedMLPClassifier(random_state=0, **SMALL),
    FisherDiscriminant(),
    ThresholdTuner(LogisticRegression()),
]
PUBLIC = [
    getattr(skimbal, name)
    for name in skimbal.__all__
    if name not in ("datasets", "plot")
]
PUBLIC += [skimbal.datasets.make_claims]
PUBLIC += [getattr(skimbal.plot, name) for name in skimbal.plot.__all__]


def expected_failures(estimator):
    if isinstance(estimator, FisherDiscriminant):
        return {}
    if isinstance(estimator, ThresholdTuner):
        return {"check_classifiers_train": "predict is not the argmax of predict_proba"}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": "rows are shuffled"
        for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore:Taking .* as the positive class")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:Taking 0 as the positive class")
@pytest.mark.parametrize(
    "sampler", [None, RandomOverSampler(sampling_strategy=0.3, random_state=0)]
)
@pytest.mark.parametrize("estimator", [*ESTIMATORS, Perceptron()], ids=repr)
def test_cross_val_predict_in_pipelines(estimator, sampler, rare):
    X, y = rare
    labels = np.array(["normal", "fraud"])[y]
    model = make_pipeline(StandardScaler(), estimator)
    if sampler is not None:
        model = make_sampling_pipeline(StandardScaler(), sampler, estimator)

    def held_out(method):
        return cross_val_predict(model, X, labels, cv=2, method=method)

    scores = held_out("decision_function")
    assert roc_auc_score(y, -scores) > 0.75
    assert_array_equal(held_out("predict") == "normal", scores > 0)
    if hasattr(estimator, "predict_proba"):
        assert roc_auc_score(y, held_out("predict_proba")[:, 0]) > 0.75


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_failed_fit_leaves_the_earlier_model(estimator, rare):
    X, y = rare
    model = clone(estimator).fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="inf"):
        model.fit(np.full((len(y), 3), np.inf), y + 1)
    assert_array_equal(model.classes_, [0, 1])
    assert_allclose(model.decision_function(X), before)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_pickles_name_nothing_private(estimator, rare):
    assert b"skimbal._" not in pickle.dumps(clone(estimator).fit(*rare))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_fit_stores_one_value(estimator, rare):
    fitted = clone(estimator).fit(*rare)
    assert vars(fitted).keys() - vars(estimator).keys() == {"_result"}


@pytest.mark.parametrize("public", PUBLIC)
def test_the_source_can_be_shown(public):
    assert f" {public.__name__}(" in inspect.getsource(public).replace(":", "(")


@pytest.mark.parametrize("public", PUBLIC)
def test_docstrings_match_signatures(public):
    documented = [
        name.lstrip("*")
        for parameter in NumpyDocString(inspect.getdoc(public))["Parameters"]
        for name in parameter.name.split(", ")
    ]
    assert documented == list(inspect.signature(public).parameters)
