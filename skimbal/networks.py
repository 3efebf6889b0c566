"""The two network estimators, which differ only in the options of their loss."""

from collections.abc import Sequence

from skimbal._columns.declarations import ColumnKinds, ColumnSelection
from skimbal._mlp.config import ClassWeight
from skimbal._mlp.estimator import BaseMLP
from skimbal._mlp.monotonic import Constraints
from skimbal._utils.arrays import Seed

_SHARED_DOC = """\
hidden_layer_sizes : sequence of int, default=(32, 32)
        Units in each hidden ReLU layer.
    dropout : float or sequence of float, default=0.2
        One rate for all hidden layers, or one for each.
    learning_rate : float, default=0.006
        Step size. It is constant after a short warm-up, and the weights that are kept
        are a running average.
    weight_decay : float or "auto", default="auto"
        Decoupled decay of the kernels, as in AdamW. "auto" is 400 over the number of
        steps, and 1.5 at most.
    batch_size : int, default=256
        Rows in each step. A batch far larger than X is clipped to about its size.
    max_epochs : int or "auto", default="auto"
        Passes over all rows. "auto" trains for 8 epochs of importance-sampled batches.
        They oversample the minority class and hard negatives, and are reweighted so
        that the loss stays unbiased. An epoch grows more slowly than the data.
    n_estimators : int, default=5
        Networks that are trained together and averaged.
    encoding : "auto" or None, default="auto"
        "auto" fits an encoding to the training rows: piecewise-linear for numbers,
        one-hot and out-of-fold target encoding for categories and ids, calendar parts
        for dates, and a linear model for free text. The hidden layers then take Muon
        steps. None feeds X as it is to networks trained by AdamW alone.
    column_kinds : dict, default=None
        The kinds of some columns, by name or position: "number", "category", "date",
        "text" or "unused". The others are inferred. A number that is declared a date is
        a time: 20240317 is parsed, and a count of days gives only a trend.
    categorical_features : array-like of str, int or bool, default=None
        Names, positions or a mask of columns to read as categories, whatever they look
        like. Text, category types and integer ids are recognised without it.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        For each column, or by name: 1 if `decision_function` may only rise with it, -1
        if it may only fall, and 0 if it is free. So the signs speak of ``classes_[1]``.
        It holds at every value but a missing one, for numbers, dates and two classes.
        If the rare class is ``classes_[0]`` and the data clearly oppose every sign,
        `fit` and a first `partial_fit` raise, since the signs seem meant for it.
    early_stopping : "auto" or bool, default="auto"
        Whether to keep the epoch that does best on held-out rows, and calibrate on
        them. Each network holds out other rows, and keeps duplicates and groups
        together. "auto" trains on all the rows of a class that is too small to split,
        and is off unless two classes can be split. False holds no rows out.
    validation_fraction : float, default=0.2
        Share of each class that a network holds out.
    n_iter_no_change : int, default=4
        Epochs without improvement after which training stops early.
    prior_correction : bool, default=False
        Whether to divide the class weights out of all predictions, which gives the
        probabilities of the unweighted data.
    random_state : int, RandomState or None, default=None
        Seeds the weights, the batches, the split and dropout.
    verbose : bool, default=False
        Whether to say what each column became, and show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    column_kinds_ : dict
        How each column is read, by its name or else its position: "number", "category",
        "date", "text" or "unused". It does not say whether the column helps.
    feature_importances_ : ndarray of shape (n_features,)
        The mean size of each column's contributions in `explain`, scaled to sum to
        one. It is measured on about 500 training rows, with each class counting
        equally; `partial_fit` keeps a running mean that favours later rows. A model
        saved before this was measured gives the sizes of its first weights instead.
    class_weight_ : ndarray of shape (n_classes,)
        The weight of each class in the loss.
    history_ : dict of ndarray of shape (n_epochs,)
        "loss", "precision", "recall" and "average_precision" of the first network on
        each epoch's batches and, where there are validation rows, the same on those
        with the prefix "val\\\\_". The last three are for the rare class of two, or the
        mean over more, before calibration and prior correction.
    n_iter_ : int
        Epochs run.
    best_epoch_ : int or None
        The epoch that early stopping kept, counted from one: that with the least
        calibrated log loss on the validation rows.
    n_features_in_ : int
        Number of columns in X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had them."""


class FocalMLPClassifier(BaseMLP):
    __doc__ = f"""An ensemble of multilayer perceptrons trained on the focal loss.

    The loss (Lin et al. 2017) turns down the rows that are already classified well.
    Its distortion of the outputs is undone, so that probabilities and thresholds mean
    the same at every `gamma`.

    Parameters
    ----------
    gamma : float, default=2.0
        Focusing power, at least zero. Zero gives cross-entropy.
    class_weight : "balanced", dict or None, default=None
        Weights by label, the alpha of the focal loss. They shift all predictions
        towards the weighted class, unless `prior_correction` is set.
    {_SHARED_DOC}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skimbal import FocalMLPClassifier
    >>> X, digit = load_digits(return_X_y=True)
    >>> model = FocalMLPClassifier(random_state=0).fit(X[10:], digit[10:] == 3)
    >>> model.predict(X[:5])
    array([False, False, False,  True, False])
    """

    def __init__(
        self,
        *,
        gamma: float = 2.0,
        class_weight: ClassWeight = None,
        hidden_layer_sizes: Sequence[int] = (32, 32),
        dropout: float | Sequence[float] = 0.2,
        learning_rate: float = 0.006,
        weight_decay: float | str = "auto",
        batch_size: int = 256,
        max_epochs: int | str = "auto",
        n_estimators: int = 5,
        encoding: str | None = "auto",
        column_kinds: ColumnKinds = None,
        categorical_features: ColumnSelection = None,
        monotonic_cst: Constraints = None,
        early_stopping: str | bool = "auto",
        validation_fraction: float = 0.2,
        n_iter_no_change: int = 4,
        prior_correction: bool = False,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.gamma = gamma
        self.class_weight = class_weight
        self.hidden_layer_sizes = hidden_layer_sizes
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.n_estimators = n_estimators
        self.encoding = encoding
        self.column_kinds = column_kinds
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.prior_correction = prior_correction
        self.random_state = random_state
        self.verbose = verbose


class WeightedMLPClassifier(BaseMLP):
    __doc__ = f"""An ensemble of multilayer perceptrons with class weights.

    By default each class counts equally, so `predict` aims at balanced accuracy.

    Parameters
    ----------
    class_weight : "balanced", dict or None, default="balanced"
        Weights by label. They shift all predictions towards the weighted class, unless
        `prior_correction` is set.
    {_SHARED_DOC}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skimbal import WeightedMLPClassifier
    >>> X, digit = load_digits(return_X_y=True)
    >>> model = WeightedMLPClassifier(random_state=0).fit(X, digit == 3)
    >>> model.class_weight_.round(2)
    array([0.56, 4.91])
    """

    def __init__(
        self,
        *,
        class_weight: ClassWeight = "balanced",
        hidden_layer_sizes: Sequence[int] = (32, 32),
        dropout: float | Sequence[float] = 0.2,
        learning_rate: float = 0.006,
        weight_decay: float | str = "auto",
        batch_size: int = 256,
        max_epochs: int | str = "auto",
        n_estimators: int = 5,
        encoding: str | None = "auto",
        column_kinds: ColumnKinds = None,
        categorical_features: ColumnSelection = None,
        monotonic_cst: Constraints = None,
        early_stopping: str | bool = "auto",
        validation_fraction: float = 0.2,
        n_iter_no_change: int = 4,
        prior_correction: bool = False,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.class_weight = class_weight
        self.hidden_layer_sizes = hidden_layer_sizes
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.n_estimators = n_estimators
        self.encoding = encoding
        self.column_kinds = column_kinds
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.prior_correction = prior_correction
        self.random_state = random_state
        self.verbose = verbose
