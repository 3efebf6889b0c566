import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

from skimbal import FocalMLPClassifier, WeightedMLPClassifier
from skimbal._columns.schema import Table
from skimbal._encoding.fit import fit_encoder
from skimbal._encoding.training_data import TrainingData
from skimbal._mlp import engine, optimizer
from skimbal._mlp.config import Config
from skimbal._mlp.initialization import initial_optimizer, initial_state
from skimbal._mlp.model import Ensemble
from skimbal._utils.labels import Labels
from skimbal._utils.namespace import NUMPY
from skimbal._utils.tensorflow import tf


def start_engine(X, y, **options):
    """Return an engine for networks of (64, 32) units on X, and their first weights."""
    network = FocalMLPClassifier(encoding=None, hidden_layer_sizes=(64, 32), **options)
    config, rng = Config.from_params(network.get_params()), np.random.default_rng(0)
    data = TrainingData(Table.from_training_data(X, raw=True), Labels.read(y))
    state = initial_state(config, fit_encoder(data, rng), 0, rng)
    ours = engine.Engine(config, state, initial_optimizer(state), len(y), rng)
    return ours, state.model.ensemble


def test_steps_equal_those_of_keras_adamw(rare):
    X, y = rare[0][:600].astype(np.float32), rare[1][:600]
    weights = np.random.default_rng(0).uniform(0.5, 2, (600, 1)).astype(np.float32)
    options = {"dropout": 0, "batch_size": 32, "n_estimators": 1, "weight_decay": 0.5}
    ours, start = start_engine(X, np.arange(600) % 2, learning_rate=0.006, **options)
    ours.train(np.arange(576), X[:576], y[:576], weights[:576])

    dense = [keras.layers.Dense(n, "relu" if n > 1 else None) for n in (64, 32, 1)]
    model = keras.Sequential([keras.Input((10,)), *dense])
    for layer, kernel, bias in zip(dense, start.kernels, start.biases, strict=True):
        layer.set_weights([kernel.reshape(layer.units, -1).T, bias.ravel()])
    adamw = keras.optimizers.AdamW(weight_decay=0.5, beta_2=0.99, epsilon=1e-8)
    adamw.exclude_from_weight_decay(var_names=["bias"])
    loss = keras.losses.BinaryFocalCrossentropy(gamma=2, from_logits=True)
    for step, rows in enumerate(np.arange(576).reshape(-1, 32), start=1):
        adamw.learning_rate = 0.006 * min(step / optimizer.WARM_UP_STEPS, 1)
        with tf.GradientTape() as tape:
            value = loss(y[rows, None], model(X[rows]), weights[rows, 0])
        adamw.apply(tape.gradient(value, model.weights), model.weights)

    kernels = ours.optimizer_state().kernels
    # Epsilon is placed differently, which shows on units with tiny gradients.
    assert_allclose(kernels[0].value[:, :10].T, dense[0].kernel.numpy(), atol=2e-3)
    assert_allclose(kernels[2].value[0].T, dense[2].kernel.numpy(), atol=1e-3)


def test_muon_keeps_singular_vectors_and_evens_out_their_values():
    rng = np.random.default_rng(0)
    u, _, vt = np.linalg.svd(rng.normal(size=(4, 9)), full_matrices=False)
    gradient = tf.constant(u * [10, 5, 2, 1] @ vt, tf.float32)
    step = optimizer.Step(*np.float32(optimizer.Step.plan(0, np.ones(1), 1, 0, 9)))
    direction = optimizer.muon(gradient, (0 * gradient,), step, 1, 9.0).direction
    values = u.T @ direction.numpy() @ vt.T
    assert_allclose(values, np.diag(np.diag(values)), atol=1e-3)
    assert np.diag(values).max() < 2 * np.diag(values).min()


def test_dropout_keeps_the_mean_logit_and_adds_noise():
    X, y = np.ones((8192, 10)), np.arange(8192) % 2
    ours, start = start_engine(X, y, learning_rate=1e-30, dropout=(0, 0.3))
    seen = ours.train(np.arange(8192), X, y, X[:, :1]) - start.biases[2][0]

    two_layers = Ensemble(start.kernels[:2], start.biases[:2])
    hidden = np.maximum(two_layers.logits(NUMPY, X[:1]), 0)
    terms = start.kernels[2][0, 0] * hidden[0, :, 0]
    deviation = np.sqrt((terms**2).sum() * 0.3 / 0.7)
    assert seen.mean() == pytest.approx(terms.sum(), abs=0.1 * deviation)
    assert seen.std() == pytest.approx(deviation, rel=0.1)


def test_rows_gamma_weights_rates_and_seeds_share_one_compilation(rare):
    X, y = rare
    FocalMLPClassifier().fit(X[:, :7], y)
    before = engine._compile.cache_info().misses
    FocalMLPClassifier(gamma=0.5, random_state=1, dropout=0.1).fit(X[:700, :5], y[:700])
    WeightedMLPClassifier(learning_rate=0.1, max_epochs=2).fit(X[:, :6], y, y + 1)
    assert engine._compile.cache_info().misses == before


def test_no_call_is_long_so_that_ctrl_c_is_heard(rare, monkeypatch):
    X, y = np.tile(rare[0], (100, 1)), np.tile(rare[1], 100)
    sizes = []

    def interrupt(self, rows, X, *args):
        sizes.append(X.size)
        raise KeyboardInterrupt

    monkeypatch.setattr(engine.Engine, "train", interrupt)
    model = FocalMLPClassifier(max_epochs=1000)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert 0 < sizes[0] <= engine.MAX_CALL_VALUES
    assert not hasattr(model, "classes_")


def test_a_fit_of_64_steps_is_as_good_as_one_by_scikit_learn():
    X, y = make_classification(6000, 10, n_redundant=0, weights=[0.95], random_state=3)
    shape = {"hidden_layer_sizes": (64, 32), "batch_size": 128, "random_state": 0}
    plain = {"encoding": None, "early_stopping": False, "n_estimators": 1, "dropout": 0}
    ours = FocalMLPClassifier(max_epochs=4, learning_rate=1e-3, **shape, **plain)
    peer = MLPClassifier(**shape)
    for _ in range(4):
        peer.partial_fit(X[:2048], y[:2048], classes=[0, 1])
    own, other = (
        log_loss(y[2048:], model.predict_proba(X[2048:]))
        for model in (ours.fit(X[:2048], y[:2048]), peer)
    )
    assert own < other


@pytest.mark.parametrize(("cuda", "expected"), [(True, "/GPU:0"), (False, "/CPU:0")])
def test_a_gpu_is_used_only_if_it_is_a_cuda_one(cuda, expected, monkeypatch):
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: cuda)
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: ["a GPU"])
    assert engine._device() == expected
