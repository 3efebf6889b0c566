"""The optimiser's state: NumPy arrays when it is saved, and tensors while it trains.

These are named tuples, because TensorFlow can pass those to a compiled function.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from skimbal._mlp.ensemble import Ensemble, Layer
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import Array, Namespace


class Setup(NamedTuple):
    """What sets one run of the engine apart, beyond the recipe."""

    rows_per_step: float = 1  # a batch of fewer rows takes that share of a step
    steps_before: float = 0  # those that the ensemble has had, if no state says so
    gates: np.ndarray | None = None  # (members, features), if not to start at one
    n_own_features: int = 0  # the leading features, of which each member has its own
    n_wide_features: int = 0  # the last features, if they are sparse and very many
    signs: np.ndarray | None = None  # each feature's direction, if any has one


PLAIN_SETUP = Setup()


@saved_as("Adam")
class Adam(NamedTuple):
    """Running means of the gradient and of its square."""

    mean: Array
    square: Array

    @classmethod
    def at_rest(cls, value: np.ndarray) -> Self:
        return cls(np.zeros_like(value), np.zeros_like(value))


@saved_as("Muon")
class Muon(NamedTuple):
    """A running mean of the gradient."""

    mean: Array

    @classmethod
    def at_rest(cls, value: np.ndarray) -> Self:
        return cls(np.zeros_like(value))


@saved_as("Parameter")
class Parameter(NamedTuple):
    """One trained array. Its running average is what a model keeps."""

    value: Array
    average: Array
    moments: Adam | Muon

    @classmethod
    def start(cls, value: np.ndarray, optimizer: type[Adam | Muon]) -> Self:
        value = value.astype(np.float32)
        return cls(value, value, optimizer.at_rest(value))


@saved_as("OptimizerState")
class OptimizerState(NamedTuple):
    """All that training needs to go on."""

    kernels: tuple[Parameter, ...]
    biases: tuple[Parameter, ...]
    # A scale for each member and feature: one array, or none for raw features.
    gates: tuple[Parameter, ...]
    n_steps: Array  # a float, since a small batch may take part of a step

    @property
    def width(self) -> int:
        """The number of features, with their padding."""
        return self.kernels[0].value.shape[1]

    @classmethod
    def start(cls, ensemble: Ensemble, width: int, raw: bool, setup: Setup) -> Self:
        """Return a state with no momentum, for features padded to `width`.

        Encoded features are strongly correlated, which suits Muon (Jordan et al. 2024)
        for the hidden kernels. Everything else takes AdamW steps.
        """
        first, *rest = (layer.kernel for layer in ensemble.layers)
        *hidden, last = np.pad(first, ((0, 0), (0, width - first.shape[1]))), *rest
        kernels = [Parameter.start(kernel, Adam if raw else Muon) for kernel in hidden]
        gate = np.ones((ensemble.n_members, 1, width))
        if setup.gates is not None:
            gate[:, 0, : first.shape[1]] = setup.gates
        return cls(
            kernels=(*kernels, Parameter.start(last, Adam)),
            biases=tuple(
                Parameter.start(layer.bias, Adam) for layer in ensemble.layers
            ),
            gates=() if raw else (Parameter.start(gate, Adam),),
            n_steps=np.array(setup.steps_before, np.float32),
        )


class Arrays(NamedTuple):
    """An array for each parameter: its value, its average or its gradient."""

    kernels: Sequence[Array]
    biases: Sequence[Array]
    gates: Sequence[Array]

    @classmethod
    def values(cls, state: OptimizerState) -> Self:
        parts = state.kernels, state.biases, state.gates
        return cls(*([parameter.value for parameter in part] for part in parts))

    @classmethod
    def averages(cls, state: OptimizerState) -> Self:
        parts = state.kernels, state.biases, state.gates
        return cls(*([parameter.average for parameter in part] for part in parts))

    def ensemble(self, xp: Namespace) -> Ensemble:
        """Return plain networks, with any gates multiplied into the first kernel."""
        first, *rest = self.kernels
        for gate in self.gates:
            by_member = xp.reshape(first, (*self.biases[0].shape[:2], -1))
            first = xp.reshape(by_member * gate, first.shape)
        return Ensemble(tuple(map(Layer, [first, *rest], self.biases)))
