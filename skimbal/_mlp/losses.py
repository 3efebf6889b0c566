"""The focal loss, and the map from a focal network's outputs to probabilities.

Classes lie along `axis`. Two classes may share one logit, that of the second class.
The work is done in log space, and so stays finite however far the outputs saturate.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit

from skimbal._utils.namespace import NUMPY, Array, Namespace


def one_hot(xp: Namespace, codes: Array, n_outputs: int) -> Array:
    """Return the targets of a network, of shape (outputs, rows)."""
    classes = np.array([1] if n_outputs == 1 else range(n_outputs), np.int32)
    return xp.cast(codes == classes[:, None], "float32")


def focal_loss(
    xp: Namespace, logits: Array, targets: Array, gamma: "float | Array", axis: int
) -> Array:
    """Return -(1 - p)^gamma ln p, where p is the probability of the true class.

    `targets` has the shape of `logits` and is one at the true class, else zero.
    """
    # The margin is the log-odds of the true class against all the others.
    own = xp.sum(logits * targets, axis)
    if logits.shape[axis] == 1:
        margin = 2 * own - xp.sum(logits, axis)
    else:
        margin = own - xp.logsumexp(logits - 1e30 * targets, axis)
    return margin_loss(xp, margin, gamma)


def margin_loss(xp: Namespace, margin: Array, gamma: "float | Array") -> Array:
    """Return the focal loss from the log-odds of the true class."""
    return xp.exp(-gamma * xp.softplus(margin)) * xp.softplus(-margin)


def undo_focal(xp: Namespace, logits: Array, gamma: float, axis: int) -> Array:
    """Return the logits of the posterior at which `logits` minimise the focal loss.

    The map is that of Charoenphakdee et al. (2021), arXiv:2011.09172.
    """
    if gamma == 0:
        return logits
    if logits.shape[axis] == 1:
        return _undo_binary_focal(xp, logits, gamma)
    log_p = xp.minimum(logits - xp.logsumexp(logits, axis, keepdims=True), -1e-12)
    q = -xp.expm1(log_p)
    return log_p - gamma * xp.log(q) - xp.log1p(-gamma * xp.exp(log_p) * log_p / q)


def _undo_binary_focal(xp: Namespace, logits: Array, gamma: float) -> Array:
    """Do the same where two classes share each logit."""
    # Beyond 30 the map is a straight line, to within rounding.
    near = xp.clip(logits, -30.0, 30.0)
    odds = xp.exp(near)
    ratio = (odds + gamma * xp.log1p(odds)) / (1 + gamma * odds * xp.log1p(1 / odds))
    return (gamma + 1) * logits - near + xp.log(ratio)


def best_constant(shares: np.ndarray, gamma: float) -> np.ndarray:
    """Return the logits that minimise the loss when the rows cannot be told apart.

    It is exact for two classes. With more, each is set against all the others.
    """

    def excess(z: float, target: float) -> float:
        return undo_focal(NUMPY, np.array([z]), gamma, axis=0)[0] - target

    targets = logit(np.clip(shares, 1e-9, 1 - 1e-9))
    margins = np.array([brentq(excess, -25, 25, args=(t,)) for t in targets])
    return margins[1:] if len(shares) == 2 else -NUMPY.softplus(-margins)
