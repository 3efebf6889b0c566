"""Generated data for examples and tests.

The labels follow a known logistic model of the columns, so what a classifier ought to
find is known too.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from skimbal._utils.arrays import Seed
from skimbal._utils.validation import check_number

if TYPE_CHECKING:
    import pandas as pd

_FIRST_DAY = np.datetime64("2023-01-01")
_N_DAYS = 731
_N_GARAGES = 80
_CHANNELS = ("agent", "phone", "web")
_DAMAGES = (
    "dented door",
    "cracked windscreen",
    "broken mirror",
    "scratched bonnet",
    "bent bumper",
    "smashed headlight",
)
_PLACES = (
    "in a car park",
    "on the motorway",
    "at a junction",
    "outside the house",
    "on a country road",
)
_TIMES = ("in the morning", "at noon", "in the evening", "at night")
_NO_WITNESS = "no witness"
_EVIDENCE = ("police called", "photos attached", "other driver known", _NO_WITNESS)


def make_claims(
    n_samples: int = 6000, *, random_state: Seed = 0
) -> tuple["pd.DataFrame", "pd.Series"]:
    """Generate a raw table of motor insurance claims, about 5% of them fraudulent.

    The table is as :func:`pandas.read_csv` would give it, with ids, dates and notes as
    text. Its rows are in time order, so the last ones can stand for new claims.

    Parameters
    ----------
    n_samples : int, default=6000
        The number of claims.
    random_state : int, RandomState instance or None, default=0
        Seeds the table and its labels. None gives other claims at each call.

    Returns
    -------
    X : DataFrame of shape (n_samples, 8)
        The claims, with these columns:

        policyholder
            An id such as "P-00042", with two or three claims on average. A few
            policyholders are prone to fraud, so it is the column to pass as `groups`.
        garage
            One of 80 ids such as "G-07". Fraud is far more common at every tenth one.
        channel
            "agent", "phone" or "web". Fraud is more common on the web.
        filed
            A date in 2023 or 2024, such as "2023-03-17". It has no effect.
        amount
            The sum claimed, which is positive and never missing. The risk rises with
            it.
        years_insured
            Whole years, missing in 5% of the rows. The risk falls with it.
        vehicle_age
            Whole years, missing in 10% of the rows. It has no effect.
        note
            A short description. The words "no witness" raise the risk.
    y : Series of shape (n_samples,)
        The labels, "fraud" or "normal". A very small table may have no fraud.

    Examples
    --------
    >>> from skimbal.datasets import make_claims
    >>> X, y = make_claims()
    >>> X.shape
    (6000, 8)
    >>> X["filed"].iloc[[0, -1]].tolist()
    ['2023-01-01', '2024-12-31']
    >>> y.value_counts(normalize=True).round(2).to_dict()
    {'normal': 0.95, 'fraud': 0.05}
    """
    # Imported here because skimbal itself, and a server that scores records, need none.
    import pandas as pd

    check_number("n_samples", n_samples, "[1, inf)", integer=True)
    rng = check_random_state(random_state)

    n_policyholders = n_samples // 2 + 1
    policyholder = rng.randint(n_policyholders, size=n_samples)
    is_prone = (rng.random_sample(n_policyholders) < 0.05)[policyholder]
    years_at_start = rng.randint(20, size=n_policyholders)[policyholder]
    day = np.sort(rng.randint(_N_DAYS, size=n_samples))
    years_insured = years_at_start + day // 366
    garage = rng.randint(_N_GARAGES, size=n_samples)
    channel = rng.choice(_CHANNELS, n_samples, p=[0.4, 0.25, 0.35])
    amount = rng.lognormal(7, 0.8, n_samples).round(2)
    vehicle_age = rng.randint(16, size=n_samples)
    damage, place, time, evidence = (
        rng.choice(phrases, n_samples)
        for phrases in (_DAMAGES, _PLACES, _TIMES, _EVIDENCE)
    )

    log_odds = (
        -9.6
        + 2.5 * is_prone
        + 6.5 * (garage % 10 == 0)
        + 1.5 * (channel == "web")
        + 2.5 * np.log(amount / 1000)
        - 0.3 * (years_insured - 10)
        + 3.5 * (evidence == _NO_WITNESS)
    )
    is_fraud = rng.random_sample(n_samples) < expit(log_odds)

    X = pd.DataFrame(
        {
            "policyholder": [f"P-{number:05}" for number in policyholder],
            "garage": [f"G-{number:02}" for number in garage],
            "channel": channel,
            "filed": np.datetime_as_string(_FIRST_DAY + day),
            "amount": amount,
            "years_insured": _with_missing(years_insured, 0.05, rng),
            "vehicle_age": _with_missing(vehicle_age, 0.1, rng),
            "note": list(map("{} {} {}, {}".format, damage, place, time, evidence)),
        }
    )
    return X, pd.Series(np.where(is_fraud, "fraud", "normal"), name="label")


def _with_missing(
    values: np.ndarray, share: float, rng: np.random.RandomState
) -> np.ndarray:
    """Replace about `share` of the values with NaN, completely at random."""
    return np.where(rng.random_sample(len(values)) < share, np.nan, values)
