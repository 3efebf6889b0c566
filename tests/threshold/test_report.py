"""`report` against scikit-learn's metrics, and its intervals against known truths."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest, norm
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB

from skimbal import ThresholdTuner
from skimbal._threshold import ranking
from skimbal._utils.display import format_amount, format_percent

pytestmark = pytest.mark.filterwarnings("error")


def draw(n=1000, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.1).astype(int)
    columns = {"score": rng.normal(2 * y), "amount": rng.lognormal(3, 1, n)}
    return pd.DataFrame(columns), y


X, y = draw(seed=1)
CHANNEL = np.random.default_rng(0).choice(["app", "web"], len(y))
WEIGHTS = np.random.default_rng(0).lognormal(size=len(y)) * (np.arange(len(y)) % 7 > 0)


@pytest.fixture(scope="module")
def tuner():
    return ThresholdTuner(LogisticRegression()).fit(*draw())


def values(report, segment=None, column="value"):
    frame = report.to_frame()
    own = frame.segment.isna() if segment is None else frame.segment == segment
    return frame[own].set_index("metric")[column].to_dict()


def expected(actual, flagged, p, weights=None):
    kw = {"sample_weight": weights}
    kept = np.ones(len(p), bool) if weights is None else weights > 0
    return {
        "n_rows": kept.sum(),
        "n_positives": actual[kept].sum(),
        "alert_rate": np.average(flagged, weights=weights),
        "recall": metrics.recall_score(actual, flagged, **kw),
        "precision": metrics.precision_score(actual, flagged, **kw),
        "fpr": metrics.recall_score(~actual, flagged, **kw),
        "specificity": metrics.recall_score(~actual, ~flagged, **kw),
        "npv": metrics.precision_score(~actual, ~flagged, **kw),
        "prevalence": np.average(actual, weights=weights),
        "f1": metrics.f1_score(actual, flagged, **kw),
        "average_precision": metrics.average_precision_score(actual, p, **kw),
        "roc_auc": metrics.roc_auc_score(actual, p, **kw),
        "brier": metrics.brier_score_loss(actual, p, **kw),
        "mean_probability": np.average(p, weights=weights),
    }


# Values


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("costs", [None, {"fp": 4, "fn": "amount"}])
def test_values_are_those_of_scikit_learn(weights, pos_label, costs):
    tuner = ThresholdTuner(LogisticRegression(), pos_label=pos_label, costs=costs)
    report = tuner.fit(*draw()).report(X, y, by=CHANNEL, sample_weight=weights)
    for segment, own in [(None, CHANNEL != ""), ("web", CHANNEL == "web")]:
        w = None if weights is None else weights[own]
        flagged, p = tuner.predict(X[own]) == pos_label, tuner.predict_proba(X[own])
        truth = expected(y[own] == pos_label, flagged, p[:, pos_label], w)
        truth |= {"cost": -tuner.score(X[own], y[own], w)} if costs else {}
        assert values(report, segment) == pytest.approx(truth)
    frame = report.to_frame()
    assert list(frame) == ["segment", "metric", "value", "low", "high"]
    assert frame.value.between(frame.low, frame.high).all()


def test_each_class_is_measured_against_the_rest(three_classes):
    X, codes = three_classes
    y = np.array(["a", "b", "c"])[codes]
    tuner = ThresholdTuner(GaussianNB(), costs=1 - np.eye(3)).fit(X, y)
    X = 5 * X  # some probabilities are then far below the floor of their logarithms
    frame = tuner.report(X, y).to_frame()
    for label, p in zip("abc", tuner.predict_proba(X).T, strict=True):
        found = frame[frame["class"] == label].set_index("metric").value.to_dict()
        assert found == pytest.approx(
            expected(y == label, tuner.predict(X) == label, p)
        )
    assert frame[frame["class"].isna()].metric.tolist() == ["cost"]
    held_out = tuner.report(by=codes % 2).to_frame("polars")
    means = held_out.filter(metric="mean_probability", segment=1)["value"]
    assert means.sum() == pytest.approx(1, abs=0.05)


def test_undefined_values_are_nan(tuner):
    found = values(tuner.report(X, y, by=y), 0)
    undefined = {name for name, value in found.items() if np.isnan(value)}
    assert undefined == {"recall", "average_precision", "roc_auc"}

    margins = ThresholdTuner(Perceptron()).fit(*draw())
    for report in margins.report(), margins.report(X, y):
        assert np.isnan(
            [values(report)[m] for m in ("brier", "mean_probability")]
        ).all()
        assert "Brier" not in str(report)
    auc = metrics.roc_auc_score(y, margins.decision_function(X))
    assert values(report)["roc_auc"] == pytest.approx(auc)


def test_rows_are_scored_once_and_an_empty_batch_never(tuner, monkeypatch):
    calls, score = [], LogisticRegression.decision_function
    monkeypatch.setattr(
        LogisticRegression,
        "decision_function",
        lambda self, X: calls.append(len(X)) or score(self, X),
    )
    names = values(tuner.report(X, y, by=CHANNEL)).keys()
    for empty in tuner.report(X[:0], y[:0], by="amount"), tuner.report([], []):
        found = values(empty)
        assert found.keys() == names
        assert found.pop("n_rows") == found.pop("n_positives") == 0
        assert np.isnan(list(found.values())).all()
        assert "no rows" in str(empty)
    assert calls == [len(X)]


def test_a_reset_without_labels_has_only_its_alert_rate(tuner):
    reset = tuner.retune(X, max_alert_rate=0.05)
    assert values(reset.report()) == {"n_rows": 1000, "alert_rate": 0.05}
    with pytest.raises(ValueError, match="Pass both X and y"):
        reset.report(by=CHANNEL)


# Segments


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize(
    ("cells", "in_pandas", "in_arrow"),
    [
        ([3, 10], [3, 10], None),
        ([False, True], [False, True], None),
        (["(missing)", None], ["(missing)", "((missing))"], None),
        ([3, None], [3, "(missing)"], ["3", "(missing)"]),
    ],
)
def test_a_segment_is_its_bare_value(tuner, backend, cells, in_pandas, in_arrow):
    frame = tuner.report(X, y, by=cells * 500).to_frame(backend)
    if backend == "pandas":
        found = frame.segment.dropna().tolist()
    else:
        found = (
            frame["segment"].to_pylist() if backend == "pyarrow" else frame["segment"]
        )
        found = [cell for cell in found if cell is not None]
    wanted = in_pandas if backend == "pandas" else in_arrow or in_pandas
    assert list(map(repr, found[::14])) == list(map(repr, wanted))
    assert len(found) == len(frame) - 14


def test_held_out_segments_have_the_metrics_of_cross_validation():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    tuner = ThresholdTuner(LogisticRegression(), cv=folds).fit(X, y)
    p = cross_val_predict(LogisticRegression(), X, y, cv=folds, method="predict_proba")
    own = CHANNEL == "web"
    truth = expected(y[own] == 1, p[own, 1] >= tuner.threshold_, p[own, 1])
    assert values(tuner.report(by=CHANNEL), "web") == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": 0.3},
        {"cv": RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)},
        {"costs": {"fp": 4, "fn": "amount"}, "max_alert_rate": 0.2, "confidence": 0.9},
        {"estimator": FrozenEstimator(LogisticRegression().fit(*draw()))},
    ],
)
def test_held_out_rows_keep_their_own_segments(options):
    tuner = ThresholdTuner(**{"estimator": LogisticRegression()} | options).fit(X, y)
    X_new, y_new = draw(700, seed=2)
    for model, labels in (tuner, y), (tuner.retune(X_new, y_new), y_new):
        report = model.report(by=labels)
        overall, positives = values(report), values(report, 1)
        assert positives["n_rows"] == positives["n_positives"] == overall["n_positives"]
        assert positives["alert_rate"] == pytest.approx(overall["recall"])
        assert positives["mean_probability"] > 3 * values(report, 0)["mean_probability"]


def test_a_table_of_counts_has_a_segment_for_each_of_its_lines():
    X, y, counts = [[1], [0], [1], [0]], [1, 1, 0, 0], [80, 20, 300, 4000]
    tuner = ThresholdTuner(LogisticRegression()).fit(X, y, counts)
    report = tuner.report(by=list("abcd"))
    assert [values(report, name)["n_rows"] for name in "abcd"] == counts


def test_held_out_segments_are_refused_with_a_remedy(tuner):
    with pytest.raises(ValueError, match=re.escape("by=X['amount']")):
        tuner.report(by="amount")
    with pytest.raises(ValueError, match="each of the 1000 rows"):
        tuner.report(by=CHANNEL[1:])


def test_an_older_model_has_segments_if_it_held_every_row_out():
    folds, split = (ThresholdTuner(GaussianNB(), cv=cv).fit(X, y) for cv in (3, 0.3))
    text = folds.summary(by=CHANNEL)
    for tuner in folds, split:
        tuner._result = replace(tuner._result, given=None)
    assert folds.summary(by=CHANNEL) == text
    with pytest.raises(ValueError, match="Fit it again"):
        split.report(by=CHANNEL)


# Text


def test_it_prints_shows_and_pickles_without_its_rows():
    unpicklable = metrics.make_scorer(lambda y, flagged: np.mean(y == flagged))
    tuner = ThresholdTuner(GaussianNB(), scoring=unpicklable, cv=2)
    rows = draw(20_000)
    by = pd.Series(["<b>", "a&b"] * 10_000, name="<i>")
    report = tuner.fit(X, y).report(*rows, by=by)
    assert str(report) == tuner.summary(*rows, by=by)
    assert len(saved := pickle.dumps(report)) < 10_000
    assert str(pickle.loads(saved)) == str(report)
    html = report._repr_html_()
    assert "<td>ROC AUC</td>" in html
    assert "<td>&lt;b&gt;</td>" in html
    assert not re.search("<[bi]>", html)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_rounded_threshold_flags_about_the_same_rows(data, spy, offset):
    X, y = data[0] / 100 + offset, data[1]
    tuner = ThresholdTuner(spy).fit(X, y)
    text = re.search(r"at least (\S+)\.", tuner.summary())[1]
    assert len(text) < 12
    assert np.sum(X[:, 0] >= float(text)) == pytest.approx(
        tuner.predict(X).sum(), abs=1
    )


def test_numbers_are_written_as_a_person_would(data):
    shares = {1e-7: "0.00001%", 0.9999712345: "99.997%", 1 - 1e-16: "100%", 0: "0%"}
    assert {share: format_percent(share) for share in shares} == shares
    assert format_amount(1.2345e-5) == "0.0000123"
    tuner = ThresholdTuner(GaussianNB(), threshold=1 - 1e-7 / 3).fit(*data)
    assert "at least 0.99999997." in tuner.summary()


# Intervals


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ranking.average_precision, metrics.average_precision_score),
        (ranking.roc_auc, metrics.roc_auc_score),
        (ranking.brier, metrics.brier_score_loss),
    ],
)
def test_an_influence_value_is_a_derivative_by_the_log_weight(ours, theirs):
    actual, p, w = y[:40] == 1, expit(X.score[:40].to_numpy()).round(1), WEIGHTS[:40]
    found = ours(actual, p, w)
    moved = [theirs(actual, p, sample_weight=w * (1 + h)) for h in 1e-6 * np.eye(40)]
    slopes = (np.array(moved) - found.value) / 1e-6
    assert found.influence == pytest.approx(slopes, abs=1e-6)


def test_a_paired_difference_has_delongs_standard_error():
    a, b = X.score.to_numpy(), (X.score + np.log(X.amount)).to_numpy()
    wins = [s[y == 1, None] > s[y == 0] for s in (a, b)]
    gaps = wins[0].astype(float) - wins[1]
    variance = sum(gaps.mean(i).var(ddof=1) / gaps.shape[1 - i] for i in (0, 1))
    first, second = (ranking.roc_auc(y == 1, s, np.ones(len(y))) for s in (a, b))
    assert (first - second).standard_error() == pytest.approx(variance**0.5, rel=0.01)


def test_npv_and_f1_have_exact_intervals(tuner):
    (tn, fp), (fn, tp) = metrics.confusion_matrix(y, tuner.predict(X))
    low, high = (values(tuner.report(X, y), column=end) for end in ("low", "high"))
    npv = binomtest(tn, tn + fn).proportion_ci()
    assert (low["npv"], high["npv"]) == pytest.approx(npv)
    jaccard = np.array(binomtest(tp, tp + fp + fn).proportion_ci())
    assert [low["f1"], high["f1"]] == pytest.approx(2 * jaccard / (1 + jaccard))


PREVALENCE = 0.05


def true_values(separation):
    """Integrate over normal scores, for a model whose probabilities are right."""
    x = np.linspace(12, -7, 20_001)
    recall, fpr = norm.sf(x - separation), norm.sf(x)
    alerts = PREVALENCE * recall + (1 - PREVALENCE) * fpr
    p = expit(logit(PREVALENCE) + separation * (x - separation / 2))
    return {
        "average_precision": np.trapezoid(PREVALENCE * recall / alerts, recall),
        "roc_auc": norm.cdf(separation / np.sqrt(2)),
        "brier": np.trapezoid(p * (1 - p), alerts),
        "mean_probability": PREVALENCE,
    }


@pytest.mark.parametrize(
    ("n_rows", "separation", "group_size", "design"),
    [
        (300, 2, 1, "none"),
        (500, 5, 1, "none"),
        (500, 2, 4, "none"),
        (1500, 2, 1, "case-control"),
        (2000, 2, 1, "skewed"),
    ],
)
def test_intervals_of_scores_cover_the_truth(n_rows, separation, group_size, design):
    model, rng = LogisticRegression(), np.random.default_rng(0)
    model.classes_, model.coef_ = np.arange(2), np.array([[separation]])
    model.intercept_ = logit([PREVALENCE]) - separation**2 / 2
    tuner = ThresholdTuner(FrozenEstimator(model), threshold=0.2)
    tuner.fit([[0], [1]], [0, 1])
    found = []
    for _ in range(80):
        y = (rng.random(n_rows) < PREVALENCE).astype(int)
        weights = {
            "none": np.ones(n_rows),
            "case-control": np.where(y, 1, 20),
            "skewed": 1 + 3 * rng.lognormal(size=n_rows),
        }[design]
        rows = np.flatnonzero(rng.random(n_rows) < 1 / weights).repeat(group_size)
        X = rng.normal(rng.normal(separation * y, 0.8)[rows], 0.6)[:, None]
        report = tuner.report(X, y[rows], sample_weight=weights[rows], groups=rows)
        found.append(report.to_frame())
    by_metric = pd.concat(found).groupby("metric")
    for name, true in true_values(separation).items():
        own = by_metric.get_group(name)
        assert np.mean((own.low <= true) & (true <= own.high)) >= 0.91, name
        if separation < 5:
            assert (own.high - own.low).median() < 1.8 * 3.92 * own.value.std(), name


@pytest.mark.parametrize("backend", ["polars", "pyarrow"])
def test_segments_keep_a_declared_order_and_are_text_when_absent(data, backend):
    tuner, grades = (
        ThresholdTuner(LogisticRegression()).fit(*data),
        ["low", "mid", "high"],
    )
    by = pd.Series(pd.Categorical.from_codes(np.arange(1000) % 3, grades, ordered=True))
    graded = pl.DataFrame(tuner.report(by=by).to_frame(backend))
    assert (
        graded["segment"].drop_nulls().unique(maintain_order=True).to_list() == grades
    )
    assert pl.DataFrame(tuner.report().to_frame(backend)).schema == graded.schema
