"""The bridges to Keras: the loss, the export and the SciKeras wrapper."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logit
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV

from skimbal import FocalMLPClassifier, ThresholdTuner
from skimbal.keras import FocalLoss
from skimbal.scikeras import KerasClassifier

# Keras's variables do not take the `copy` keyword of NumPy 2.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")

P = np.array([[0.1, 0.9], [0.8, 0.2]])


@pytest.mark.parametrize(
    ("y_true", "y_pred", "from_logits"),
    [
        ([1, 1], P, False),
        ([[1], [1]], np.log(P), True),
        ([[0, 1], [0, 1]], P, False),
        ([1, 1], P[:, 1], False),
        ([[1], [1]], logit(P[:, 1:]), True),
    ],
)
def test_every_form_of_target_gives_the_reference_loss(y_true, y_pred, from_logits):
    loss = FocalLoss(2, (0.5, 33), from_logits)
    assert float(loss(np.array(y_true), y_pred)) == pytest.approx(17.013049, rel=1e-6)


def test_smoothed_targets_mix_the_losses_and_wrong_ones_are_not_passed_over():
    loss = FocalLoss(gamma=0)
    assert_allclose(
        loss([[0.8, 0.2]], [[0.7, 0.3]]), -np.log([0.7, 0.3]) @ [0.8, 0.2], 1e-6
    )
    assert_allclose(loss([0.2], [0.3]), loss([[0.8, 0.2]], [[0.7, 0.3]]), 1e-6)
    assert np.isnan([loss([1, 2], P), loss([1, 2], P[:, 1])]).all()
    with pytest.raises(ValueError, match="2 columns, but the model has 1 outputs"):
        loss(np.eye(2), P[:, 1:])


def test_loss_equals_keras_own():
    rng = np.random.default_rng(0)
    p, y = rng.dirichlet(np.ones(4), 50), rng.integers(4, size=50)
    alpha, weights = [1, 2, 3, 4], rng.uniform(size=50)
    peer = keras.losses.CategoricalFocalCrossentropy(alpha, 1.5)
    assert_allclose(
        FocalLoss(1.5, alpha)(y, p, weights), peer(np.eye(4)[y], p, weights), 1e-5
    )


def loss_and_gradient(loss, y_true, y_pred, weights=None):
    with tf.GradientTape() as tape:
        tape.watch(y_pred)
        value = loss(np.array(y_true), y_pred, weights)
    return float(value), tape.gradient(value, y_pred).numpy().astype(float)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_loss_and_gradient_are_finite_at_any_precision(dtype, gamma):
    p = np.array([[1, 0], [0, 1], [1, 1e-6], [0.3, 0.7]])
    logits = np.array([[6e4, -6e4], [-np.inf, 0], [9, -9], [0, 1]])
    for outputs, from_logits in [(p, False), (p[:, 1:], False), (logits, True)]:
        y_pred = tf.cast(outputs, dtype)
        exact = FocalLoss(gamma, [1, 33], from_logits, dtype="float64")
        for own in dtype, None:  # the latter as under mixed precision
            loss = FocalLoss(gamma, [1, 33], from_logits, dtype=own)
            y = [0 if from_logits else 1, 1, 1, 0]
            value, gradient = loss_and_gradient(loss, y, y_pred)
            assert value == pytest.approx(float(exact(y, y_pred)), rel=0.01)
            assert np.isfinite(gradient).all()
            assert gradient[2, -1] < 0


@pytest.mark.parametrize("width", [1, 3])
def test_a_saturated_activation_keeps_its_gradient(width):
    activation = keras.activations.sigmoid if width == 1 else keras.activations.softmax
    logits = tf.constant([[200.0, 0, 0]])[:, -width:] + 200
    y = [0 if width == 1 else 1]
    through = loss_and_gradient(
        lambda y, z, _: FocalLoss()(y, activation(z)), y, logits
    )
    direct = loss_and_gradient(FocalLoss(from_logits=True), y, logits)
    assert through[0] == direct[0] == 200
    assert_array_equal(through[1], direct[1])


@pytest.mark.parametrize("padding", [-1, 3, np.nan])
@pytest.mark.parametrize("width", [1, 3])
def test_padding_labels_count_only_if_they_have_weight(padding, width):
    y, outputs = np.array([[1, padding]]), tf.fill((1, 2, width), 1 / 3)
    alone = float(FocalLoss()(y[:, :1], outputs[:, :1]))
    value, gradient = loss_and_gradient(FocalLoss(), y, outputs, np.array([[2.0, 0]]))
    assert value == pytest.approx(alone)
    assert_array_equal(gradient[0, 1], 0)
    masked = keras.layers.Masking()(outputs * [[[1], [0]]])
    assert float(FocalLoss()(y, masked)) == pytest.approx(alone)
    each = FocalLoss(reduction=None)(y, outputs, np.array([[1, 1e-9]]))
    assert_allclose(each, [[alone, np.nan]])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_outputs_of_unknown_width(jit_compile):
    loss = FocalLoss(2, (0.5, 33))
    shapes = [tf.TensorSpec([None, None])] * 2
    traced = tf.function(loss, input_signature=shapes, jit_compile=jit_compile)
    for y, p in [([[0, 1]] * 2, P), ([[1]] * 2, P), ([[1]] * 2, P[:, 1:])]:
        assert float(traced(np.float32(y), np.float32(p))) == pytest.approx(17.013049)


def test_many_classes_at_half_precision_equal_cross_entropy():
    rng = np.random.default_rng(0)
    logits, y = rng.normal(size=(8, 30_000)), rng.integers(30_000, size=8)
    peer = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    loss = FocalLoss(0, from_logits=True, dtype="bfloat16")
    assert float(loss(y, logits)) == pytest.approx(float(peer(y, logits)), rel=0.01)


@pytest.mark.parametrize(
    "options", [{"gamma": -1}, {"alpha": 0.25}, {"alpha": [1, 2, 3]}]
)
def test_a_bad_loss_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FocalLoss(**options)(np.array([1, 1]), P)


def architecture(meta):
    inputs = keras.Input((meta["n_features_in_"],))
    return keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(inputs))


def test_loss_survives_saving(rare, tmp_path):
    model = architecture({"n_features_in_": 10})
    model.compile(loss=FocalLoss(1.5, np.array([1, 3])))
    model.fit(*rare, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.evaluate(*rare, verbose=0) == model.evaluate(*rare, verbose=0)


@pytest.mark.parametrize("case", ["encoded", "multiclass", "plain", "sparse"])
def test_export_equals_the_estimator_after_saving(case, rare, tmp_path):
    X, y = rare[0].copy(), rare[1] + (case == "multiclass") * (rare[0][:, 0] > 1)
    model = FocalMLPClassifier(
        class_weight="balanced", prior_correction=True, max_epochs=3
    )
    if case == "encoded":
        X[::7, 0], X[::3, 1], X[:, 2] = np.nan, 0.1, X[:, 2] + 1e9
    elif case == "plain":
        model.set_params(encoding=None)
    elif case == "sparse":
        X, y = np.tile(np.maximum(X[:200], 0), 210), y[:200]
        model.set_params(hidden_layer_sizes=(4,))
    model.fit(sparse.csr_array(X) if case == "sparse" else X, y)
    model.to_keras().save(tmp_path / "model.keras")
    exported = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(exported(X), model.predict_proba(X), atol=1e-5)


def test_export_needs_numeric_input():
    model = FocalMLPClassifier(hidden_layer_sizes=(4,), n_estimators=1, max_epochs=1)
    model.fit(pd.DataFrame({"a": list("xy") * 9}), [0, 1] * 9)
    with pytest.raises(ValueError, match="takes numbers"):
        model.to_keras()


def wrapped(**options):
    """Take two eager steps, which cost far less than tracing a graph."""
    defaults = {
        "loss": FocalLoss,
        "optimizer": "sgd",
        "optimizer__learning_rate": 5.0,
        "epochs": 2,
        "batch_size": -1,
        "run_eagerly": True,
        "random_state": 0,
        "verbose": 0,
    }
    return KerasClassifier(architecture, **defaults | options)


def test_wrapper_in_a_search_over_gamma_inside_the_tuner(rare):
    X, y = rare[0], np.array(["normal", "fraud"])[rare[1]]
    tuner = ThresholdTuner(wrapped(), cv=0.3)
    search = GridSearchCV(tuner, {"estimator__loss__gamma": [0.5, 3]}, cv=2).fit(X, y)
    best = search.best_estimator_.estimator_
    assert best.model_.loss.gamma == search.best_params_["estimator__loss__gamma"]
    assert search.best_score_ > 0.5
    assert best.predict_proba(X[:1]).shape == (1, 2)
    assert_array_equal(best.decision_function(X) > 0, best.predict(X) == "normal")


@pytest.mark.parametrize("meta", [CalibratedClassifierCV, TunedThresholdClassifierCV])
def test_scikit_learn_recognises_the_wrapper_as_a_classifier(meta, rare):
    X, y = rare
    assert is_classifier(wrapped())
    model = meta(wrapped(), cv=2).fit(X, y)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.8


def test_wrapper_keeps_weights_intact_and_honours_random_states(rare):
    X, y = rare
    weights = np.ones(len(y))
    first, same, other = (
        wrapped(class_weight="balanced", random_state=np.random.RandomState(seed))
        .fit(X, y, weights)
        .partial_fit(X, y, sample_weight=weights)
        .decision_function(X)
        for seed in (1, 1, 2)
    )
    assert_array_equal(weights, 1)
    assert_array_equal(first, same)
    assert not np.allclose(first, other)


def test_wrapper_refuses_other_columns_than_it_was_fitted_on(rare):
    X, y = pd.DataFrame(rare[0]).add_prefix("x"), rare[1]
    model = pickle.loads(pickle.dumps(wrapped(warm_start=True).fit(X, y)))
    assert list(model.feature_names_in_) == list(X)
    weights = np.arange(len(y)) % 3
    right = np.average(model.predict(X) == y, weights=weights)
    assert model.score(X, y, weights) == pytest.approx(right)
    for other in X.iloc[:, ::-1], X.rename(columns={"x0": "z"}):
        for method in model.predict, model.predict_proba, model.decision_function:
            with pytest.raises(ValueError, match="feature names should match"):
                method(other)
        for method in model.score, model.partial_fit, model.fit:
            with pytest.raises(ValueError, match="feature names should match"):
                method(other, y, sample_weight=weights)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(rare[0])
    model.set_params(warm_start=False).fit(*rare)
    assert not hasattr(model, "feature_names_in_")


def test_wrapper_fits_in_threads(rare):
    def scores(_):
        return wrapped(run_eagerly=False).fit(*rare).decision_function(rare[0])

    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(*pool.map(scores, range(2)))
