"""The focal loss for Keras models."""

from collections.abc import Sequence

import numpy as np

from skimbal._core.backend import keras
from skimbal._core.checks import check_number
from skimbal._core.namespace import Array, Namespace
from skimbal._mlp.losses import focal_loss

__all__ = ["FocalLoss"]

ops = keras.ops
_KERAS = Namespace.of(ops)


@keras.saving.register_keras_serializable(package="skimbal")
class FocalLoss(keras.losses.Loss):
    """The focal loss of Lin et al. (2017), summed over classes and averaged over rows.

    The model has one output for two classes, or one output for each class. Targets are
    integers, or one-hot rows, which may be smoothed. A label that is out of range
    gives a loss of NaN. Several outputs compete as in a softmax, so this is not a loss
    for multilabel targets.

    Parameters
    ----------
    gamma : float, default=2.0
        Focusing power, at least zero. Zero gives cross-entropy.
    alpha : sequence of float, default=None
        One weight for each class, in the order of the classes. None weighs all by one.
    from_logits : bool, default=False
        Whether the outputs are logits, not probabilities. Only logits keep a gradient
        on a row whose wrong probability has been rounded to exactly zero or one.
    **kwargs : dict
        `name`, `reduction` and `dtype`, as for any Keras loss.

    Examples
    --------
    >>> from skimbal.keras import FocalLoss
    >>> loss = FocalLoss(gamma=2, alpha=[0.5, 33])
    >>> round(float(loss([1, 1], [[0.1, 0.9], [0.8, 0.2]])), 3)
    17.013
    """

    def __init__(
        self,
        gamma: float = 2.0,
        alpha: Sequence[float] | None = None,
        from_logits: bool = False,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        check_number("gamma", gamma, "[0, inf)")
        if alpha is not None:
            if np.ndim(alpha) != 1:
                raise ValueError(
                    f"alpha must hold one weight for each class, as in [0.25, 0.75]; "
                    f"got {alpha!r}."
                )
            for weight in alpha:
                check_number("Each weight in alpha", weight, "[0, inf)")
        self.gamma = float(gamma)
        self.alpha = None if alpha is None else [float(weight) for weight in alpha]
        self.from_logits = from_logits

    def call(self, y_true: Array, y_pred: Array) -> Array:
        """Return the loss of each row."""
        y_true, y_pred = (
            ops.convert_to_tensor(y, self.dtype) for y in (y_true, y_pred)
        )
        if ops.ndim(y_pred) == 1:
            y_pred = y_pred[:, None]
        logits = y_pred if self.from_logits else _logits(y_pred)
        shares = _class_shares(y_true, y_pred)
        n_classes = shares.shape[-1]
        if self.alpha is not None and len(self.alpha) != n_classes:
            raise ValueError(
                f"alpha has {len(self.alpha)} weights, but the model predicts "
                f"{n_classes} classes. Give one weight for each class."
            )
        # The loss that each row would have in each class.
        targets = ops.eye(n_classes, dtype=self.dtype)[:, -logits.shape[-1] :]
        losses = focal_loss(_KERAS, logits[..., None, :], targets, self.gamma, axis=-1)
        alpha = ops.convert_to_tensor(self.alpha or 1.0, self.dtype)
        return ops.sum(shares * alpha * losses, axis=-1)

    def get_config(self) -> dict[str, object]:
        """Return the options, for saving."""
        options = {"gamma": self.gamma, "alpha": self.alpha}
        return {**super().get_config(), **options, "from_logits": self.from_logits}


def _logits(probabilities: Array) -> Array:
    logits = ops.log(ops.maximum(probabilities, 1e-30))
    if probabilities.shape[-1] == 1:
        return logits - ops.log(ops.maximum(1 - probabilities, 1e-30))
    return logits


def _class_shares(y_true: Array, y_pred: Array) -> Array:
    """Return each row's share in each class, or NaN if its label is out of range."""
    n_outputs = y_pred.shape[-1]
    if ops.ndim(y_true) == ops.ndim(y_pred) and y_true.shape[-1] not in (1, None):
        if y_true.shape[-1] != n_outputs:
            raise ValueError(
                f"The targets have {y_true.shape[-1]} columns, but the model has "
                f"{n_outputs} outputs. Pass integer labels, or one column an output."
            )
        return y_true
    labels = ops.reshape(y_true, (*ops.shape(y_pred)[:-1], 1))
    if n_outputs == 1:
        shares = ops.concatenate([1 - labels, labels], axis=-1)
    else:
        shares = ops.one_hot(labels[..., 0], n_outputs, dtype=y_true.dtype)
    in_range = (labels >= 0) & (labels <= max(n_outputs - 1, 1))
    return ops.where(in_range, shares, np.nan)
