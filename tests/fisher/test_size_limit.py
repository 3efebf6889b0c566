"""Work that would need more than 32 GiB is refused before it starts."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from skimbal import FisherDiscriminant


def identity(n_rows, n_columns, n_classes=2):
    return sparse.eye_array(n_rows, n_columns), np.arange(n_rows) % n_classes


@pytest.mark.parametrize(
    ("shape", "within", "message"),
    [
        ((28_000, 28_000), "pooled", "28,000 columns.* 6 square .* about 36 GiB"),
        ((22_000, 22_000, 3), "balanced", "22,000 columns.* 10 square .* about 37 GiB"),
        ((30_000, 10**5), "pooled", "30,000 rows and 100,000 columns.* about 34 GiB"),
        ((10**6, 10**6), "pooled", "1,000,000 columns.* about 44,704 GiB"),
    ],
)
def test_the_error_gives_the_size_the_limit_and_a_remedy(shape, within, message):
    with pytest.raises(
        MemoryError, match=f"{message}, but the limit is 32 GiB. Reduce"
    ):
        FisherDiscriminant(within=within).fit(*identity(*shape))


def test_the_documented_width_is_the_last_that_is_accepted(monkeypatch):
    # A hundredth of the width needs a ten-thousandth of the memory.
    monkeypatch.setattr("skimbal._utils.validation.MAX_FIT_GIB", 32 / 100**2)
    FisherDiscriminant().fit(*identity(267, 267))
    with pytest.raises(MemoryError):
        FisherDiscriminant().fit(*identity(268, 268))


def test_a_chunk_that_would_pass_the_limit_leaves_the_model_as_it_was():
    model = FisherDiscriminant().fit(*identity(4, 28_000))
    before = pickle.dumps(model)
    with pytest.raises(MemoryError, match="28,000 columns"):
        model.partial_fit(*identity(28_000, 28_000))
    assert pickle.dumps(model) == before


def test_too_large_a_covariance_is_refused_only_when_it_is_read():
    model = FisherDiscriminant().fit(*identity(4, 70_000))
    with pytest.raises(MemoryError, match="70,000 columns, so covariance_ needs"):
        _ = model.covariance_
