"""Work that would need more than 16 GiB is refused before it starts."""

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
        ((20_000, 20_000), "pooled", "20,000 columns.* 6 square .* about 18 GiB"),
        ((16_000, 16_000, 3), "balanced", "16,000 columns.* 10 square .* about 19 GiB"),
        ((25_000, 10**5), "pooled", "25,000 rows and 100,000 columns.* about 23 GiB"),
        ((10**6, 10**6), "pooled", "1,000,000 columns.* about 44,703 GiB"),
    ],
)
def test_the_error_gives_the_size_the_limit_and_a_remedy(shape, within, message):
    with pytest.raises(
        MemoryError, match=f"{message}, but the limit is 16 GiB. Reduce"
    ):
        FisherDiscriminant(within=within).fit(*identity(*shape))


def test_the_documented_width_is_the_last_that_is_accepted(monkeypatch):
    # A hundredth of the width needs a ten-thousandth of the memory.
    monkeypatch.setattr("skimbal._utils.validation.MAX_FIT_GIB", 16 / 100**2)
    FisherDiscriminant().fit(*identity(189, 189))
    with pytest.raises(MemoryError):
        FisherDiscriminant().fit(*identity(190, 190))


def test_a_chunk_that_would_pass_the_limit_leaves_the_model_as_it_was():
    model = FisherDiscriminant().fit(*identity(4, 20_000))
    before = pickle.dumps(model)
    with pytest.raises(MemoryError, match="20,000 columns"):
        model.partial_fit(*identity(20_000, 20_000))
    assert pickle.dumps(model) == before


def test_too_large_a_covariance_is_refused_only_when_it_is_read():
    model = FisherDiscriminant().fit(*identity(4, 50_000))
    with pytest.raises(MemoryError, match="50,000 columns, so covariance_ needs"):
        _ = model.covariance_
