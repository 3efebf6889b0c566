"""The generated claims have the properties that their docstring states."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.model_selection import train_test_split

from skimbal import FocalMLPClassifier, ThresholdTuner
from skimbal.datasets import make_claims


@pytest.fixture(scope="module")
def claims():
    """Enough claims to measure rates on, and whether each is fraud."""
    X, y = make_claims(60_000)
    return X, y == "fraud"


def test_the_default_is_reproducible():
    X, y = make_claims()
    for seed in 0, np.random.RandomState(0):
        X_again, y_again = make_claims(random_state=seed)
        assert_frame_equal(X, X_again)
        assert_series_equal(y, y_again)


@pytest.mark.parametrize("seed", [1, None])
def test_another_seed_gives_other_claims(seed):
    assert not make_claims(50)[0].equals(make_claims(50, random_state=seed)[0])


@pytest.mark.parametrize("n_samples", [1, 2, np.int64(300)])
def test_the_table_is_as_read_csv_gives_it(n_samples):
    X, y = make_claims(n_samples)
    assert X.shape == (n_samples, 8)
    assert X.index.equals(y.index)
    assert set(y) <= {"fraud", "normal"}
    assert_frame_equal(X, pd.read_csv(StringIO(X.to_csv(index=False))))


def test_fraud_is_rare(claims):
    _, is_fraud = claims
    assert is_fraud.mean() == pytest.approx(0.05, abs=0.005)


def test_the_rows_are_in_time_order(claims):
    X, _ = claims
    filed = pd.to_datetime(X["filed"], format="%Y-%m-%d")
    assert filed.is_monotonic_increasing
    assert set(filed.dt.year) == {2023, 2024}


def test_only_two_columns_have_missing_values(claims):
    X, _ = claims
    missing = X.isna().mean()
    expected = {"years_insured": 0.05, "vehicle_age": 0.1}
    assert missing[missing > 0].to_dict() == pytest.approx(expected, abs=0.005)
    assert X["amount"].between(0, np.inf, inclusive="neither").all()


def test_policyholders_claim_again_and_some_are_prone_to_fraud(claims):
    X, is_fraud = claims
    assert 2 < X["policyholder"].value_counts().mean() < 3
    # Policyholders also differ in their years insured, so hold those nearly fixed.
    is_new = X["years_insured"] < 5
    after_fraud = is_fraud.groupby(X["policyholder"]).shift(fill_value=False)
    assert is_fraud[is_new & after_fraud].mean() > 1.15 * is_fraud[is_new].mean()


def test_fraud_is_common_at_every_tenth_garage(claims):
    X, is_fraud = claims
    rates = is_fraud.groupby(X["garage"]).mean()
    assert len(rates) == 80
    assert rates.index[rates > 0.1].tolist() == [f"G-{tens}0" for tens in range(8)]


def test_the_web_and_the_lack_of_a_witness_raise_the_risk(claims):
    X, is_fraud = claims
    assert set(X["channel"]) == {"agent", "phone", "web"}
    for is_risky in X["channel"] == "web", X["note"].str.contains("no witness"):
        assert is_fraud[is_risky].mean() > 1.3 * is_fraud[~is_risky].mean()


def test_the_numbers_act_in_their_stated_directions(claims):
    X, is_fraud = claims

    def rates(values):
        return is_fraud.groupby(pd.qcut(values, 4, labels=False)).mean()

    assert rates(X["amount"]).is_monotonic_increasing
    assert rates(X["years_insured"]).is_monotonic_decreasing
    for no_effect in X["vehicle_age"], pd.to_datetime(X["filed"]):
        assert np.ptp(rates(no_effect)) < 0.01


def test_the_default_model_does_well_but_not_perfectly_on_later_claims():
    X, X_new, y, y_new = train_test_split(*make_claims(), shuffle=False)
    model = ThresholdTuner(FocalMLPClassifier(random_state=0)).fit(X, y)
    assert 0.55 < model.score(X_new, y_new) < 0.85


@pytest.mark.parametrize("n_samples", [0, -1, 2.5, "100", None, True])
def test_a_bad_size_is_refused(n_samples):
    with pytest.raises(ValueError, match="n_samples must be an integer"):
        make_claims(n_samples)


def test_a_bad_seed_is_refused():
    with pytest.raises(ValueError, match="'first' cannot be used to seed"):
        make_claims(random_state="first")


def test_skimbal_is_imported_without_pandas(run_python):
    run_python("""
        import sys

        class NoPandas:
            def find_spec(self, name, path, target=None):
                if name == "pandas":
                    raise ModuleNotFoundError(name)

        sys.meta_path.insert(0, NoPandas())
        import skimbal
        assert callable(skimbal.datasets.make_claims)
    """)
