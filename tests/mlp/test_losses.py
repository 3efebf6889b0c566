import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from skimbal._mlp.config import class_weights
from skimbal._mlp.losses import best_constant, focal_loss, undo_focal
from skimbal._utils.namespace import NUMPY
from skimbal._utils.tensorflow import TENSORFLOW, tf

GAMMAS = [0, 0.2, 0.5, 1, 2, 5]


def test_balanced_weights():
    weights = class_weights("balanced", np.array([0, 1]), np.array([78_806, 1_194]))
    assert_allclose(weights, [0.5075756, 33.5008375], atol=1e-7)


@pytest.mark.parametrize(
    ("gamma", "expected"), [(0, [0.1053605, 1.6094379]), (2, [0.0010536, 1.0300403])]
)
def test_loss_of_two_negatives(gamma, expected):
    p = np.array([[0.1, 0.8]])
    one_logit = focal_loss(NUMPY, logit(p), np.zeros((1, 2)), gamma, axis=0)
    two_logits = focal_loss(
        NUMPY, np.log(np.r_[1 - p, p]), np.array([[1, 1], [0, 0]]), gamma, axis=0
    )
    assert_allclose([one_logit, two_logits], [expected, expected], atol=1e-7)


def test_a_focal_output_of_15_percent_is_a_posterior_of_1():
    posterior = expit(undo_focal(NUMPY, logit([0.153624]), 2, axis=0))
    assert_allclose(posterior, 0.01, atol=1e-6)


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize("posterior", [(0.99, 0.01), (0.3, 0.7), (0.9, 0.08, 0.02)])
def test_undo_focal_inverts_a_numerical_minimiser(posterior, gamma):
    def risk(z):
        v = softmax(z)
        return -1e3 * np.sum(posterior * (1 - v) ** gamma * np.log(v))

    z = minimize(risk, np.zeros(len(posterior))).x
    assert_allclose(softmax(undo_focal(NUMPY, z, gamma, axis=0)), posterior, rtol=1e-3)
    if len(posterior) == 2:
        single = np.diff(z)
        assert_allclose(best_constant(np.array(posterior), gamma), single, atol=1e-3)
        assert_allclose(expit(undo_focal(NUMPY, single, gamma, 0)), posterior[1], 1e-3)


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_saturated_logits_stay_finite_and_wrong_ones_keep_a_gradient(n_outputs, gamma):
    z = np.zeros((n_outputs, 2), np.float32)
    targets = z.copy()
    z[0], targets[0] = [1000, -1000], 1

    @tf.function(jit_compile=True, autograph=False)
    def loss_and_gradient(z):
        loss = focal_loss(TENSORFLOW, z, targets, gamma, axis=0)
        return loss, tf.gradients(loss, z)[0]

    loss, gradient = loss_and_gradient(z)
    assert_allclose(loss, [0, 1000], atol=1)
    assert_allclose(gradient[0], [0, -1], atol=1e-6)
    assert np.isfinite(undo_focal(NUMPY, z.astype(float), gamma, axis=0)).all()
