"""The focal loss for Keras models."""

from collections.abc import Sequence

import skimbal._utils.tensorflow  # noqa: F401  (first, to keep the import quiet)

# isort: split
import keras
import numpy as np

from skimbal._mlp.losses import margin_loss
from skimbal._utils.namespace import Array, Namespace
from skimbal._utils.validation import check_number

__all__ = ["FocalLoss"]

ops = keras.ops
_KERAS = Namespace.from_module(ops, constant=float)


@keras.saving.register_keras_serializable(package="skimbal")
class FocalLoss(keras.losses.Loss):
    """The focal loss of Lin et al. (2017), summed over classes and averaged over rows.

    The model has one output for two classes, or one output for each class. Targets are
    integers, or one-hot rows, which may be smoothed. A label that is out of range
    gives a loss of NaN, unless its row is masked or has a weight of zero. Several
    outputs compete as in a softmax, so this is not a loss for multilabel targets.

    Parameters
    ----------
    gamma : float, default=2.0
        Focusing power, at least zero. Zero gives cross-entropy.
    alpha : sequence of float, default=None
        One weight for each class, in the order of the classes. By default all are 1.
    from_logits : bool, default=False
        Whether the outputs are logits, not probabilities. Logits always keep a gradient
        on a row whose wrong probability would be rounded to exactly zero or one.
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

    def __call__(
        self, y_true: Array, y_pred: Array, sample_weight: "Array | None" = None
    ) -> Array:
        """Return the weighted loss, to which rows of no weight add nothing."""
        losses = self.call(y_true, y_pred)
        reduce = _Reduction(self.name, self.reduction, self._working_dtype)
        # NaN would survive a weight of zero, so the NaN rows are reduced separately.
        undefined = ops.isnan(losses)
        loss = reduce(ops.where(undefined, 0.0, losses), y_pred, sample_weight)
        counted = reduce(ops.cast(undefined, loss.dtype), y_pred, sample_weight)
        return ops.cast(ops.where(counted == 0, loss, np.nan), self.dtype)

    def call(self, y_true: Array, y_pred: Array) -> Array:
        """Return the loss of each row."""
        dtype = self._working_dtype
        outputs = _with_class_axis(y_pred, dtype)
        if self.from_logits:
            logits = _one_column_per_class(outputs, ops.zeros_like(outputs))
        else:
            logits = _logits(y_pred, outputs, max([1.0, *(self.alpha or [])]))
        targets, in_range = _soft_targets(ops.convert_to_tensor(y_true, dtype), outputs)
        if self.alpha is not None:
            if logits.shape[-1] not in (len(self.alpha), None):
                raise ValueError(
                    f"alpha has {len(self.alpha)} weights, but the model predicts "
                    f"{logits.shape[-1]} classes. Give one weight for each class."
                )
            alpha = ops.convert_to_tensor(self.alpha, dtype)
            targets *= ops.reshape(alpha, ops.shape(logits)[-1:])
        losses = targets * margin_loss(_KERAS, _margins(logits), self.gamma)
        return ops.where(in_range, ops.sum(losses, axis=-1), np.nan)

    def get_config(self) -> dict[str, object]:
        """Return the options, for saving."""
        options = {"gamma": self.gamma, "alpha": self.alpha}
        return {**super().get_config(), **options, "from_logits": self.from_logits}

    @property
    def _working_dtype(self) -> str:
        """Half precision can hold neither a small probability nor a large label."""
        return "float64" if self.dtype == "float64" else "float32"


class _Reduction(keras.losses.Loss):
    """Masks, weights and reduces losses that are given in place of the targets."""

    def call(self, y_true: Array, y_pred: Array) -> Array:
        return y_true


def _with_class_axis(outputs: Array, dtype: str) -> Array:
    outputs = ops.convert_to_tensor(outputs, dtype)
    return outputs[:, None] if ops.ndim(outputs) == 1 else outputs


def _one_column_per_class(outputs: Array, first: Array) -> Array:
    """Put `first` before a single output, which is that of the second class."""
    # The width may be unknown until the graph runs, so nothing here branches on it.
    is_single = 1 // ops.shape(outputs)[-1]
    return ops.concatenate([first[..., :is_single], outputs], axis=-1)


def _logits(y_pred: Array, outputs: Array, largest_weight: float) -> Array:
    """Return a logit for each class, from probabilities."""
    p = ops.maximum(_one_column_per_class(outputs, 1 - outputs), 1e-30)
    logits = ops.log(p)
    if ops.is_tensor(y_pred) and ops.dtype(y_pred) == "float16":
        # The same values, with the slope of 1 / p held to what float16 can carry.
        fixed = ops.stop_gradient(p)
        floor = largest_weight * 2.0**-14
        logits = ops.log(fixed) + (p - fixed) / ops.maximum(fixed, floor)
    # Keras's sigmoid and softmax attach their input, which rounding has not saturated.
    attached = getattr(y_pred, "_keras_logits", None)
    if attached is None:
        return logits
    attached = _with_class_axis(attached, ops.dtype(outputs))
    attached = _one_column_per_class(attached, ops.zeros_like(attached))
    # The inputs of several sigmoids are not a softmax's logits, and won't agree.
    agree = ops.all(ops.abs(ops.softmax(attached) - p) < 0.01)
    return ops.where(agree, attached, logits)


def _margins(logits: Array) -> Array:
    """Return the log-odds of each class against all the others."""
    logits = ops.clip(logits, -1e30, 1e30)
    logits -= ops.stop_gradient(ops.max(logits, axis=-1, keepdims=True))
    classes = ops.arange(ops.shape(logits)[-1], dtype="int32")
    is_top = classes == ops.argmax(logits, axis=-1)[..., None]
    # Taking the top class from the total would leave only rounding error.
    below_top = ops.logsumexp(ops.where(is_top, -1e31, logits), -1, keepdims=True)
    odds = ops.exp(logits)
    others = ops.where(is_top, 1.0, ops.sum(odds, axis=-1, keepdims=True) - odds)
    return logits - ops.where(is_top, below_top, ops.log(others))


def _soft_targets(y_true: Array, outputs: Array) -> tuple[Array, Array]:
    """Return one-hot or smoothed targets, and whether each row's label is in range."""
    if ops.ndim(y_true) != ops.ndim(outputs):
        y_true = ops.reshape(y_true, (*ops.shape(outputs)[:-1], 1))
    n_columns, n_outputs = y_true.shape[-1], outputs.shape[-1]
    if n_outputs is not None and n_columns not in (1, n_outputs, None):
        raise ValueError(
            f"The targets have {n_columns} columns, but the model has "
            f"{n_outputs} outputs. Pass integer labels, or one column an output."
        )
    n_classes = ops.shape(_one_column_per_class(outputs, outputs))[-1]
    classes = ops.cast(ops.arange(n_classes), y_true.dtype)
    labels = y_true[..., :1]
    are_labels = ops.equal(ops.shape(y_true)[-1], 1)
    # One at the label's class. A smoothed label of 0.2 gives 0.8 and 0.2.
    distances = ops.abs(labels - classes)
    targets = ops.where(
        are_labels, ops.where(distances < 1, 1 - distances, 0.0), y_true
    )
    in_range = (labels >= 0) & (labels <= classes[-1])
    return targets, ops.logical_or(in_range[..., 0], ops.logical_not(are_labels))
