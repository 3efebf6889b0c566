"""A graph gives Python's answer for every row, or NaN where Python refuses it."""

import warnings

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from scipy import sparse
from sklearn import decomposition, feature_selection, random_projection
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import (
    ColumnTransformer,
    make_column_selector,
    make_column_transformer,
)
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier

from skimbal import FisherDiscriminant, FocalMLPClassifier, ThresholdTuner
from skimbal.onnx import to_onnx

NAN, INF, N = np.nan, np.inf, 300
SMALL = {"hidden_layer_sizes": (8,), "n_estimators": 1, "max_epochs": 2}
SMALL |= {"random_state": 0}
RNG = np.random.default_rng(0)
Y = RNG.random(N) < 0.3
# A skewed column, one with ties, a positive one, and one that is far from zero.
NUMBERS = np.c_[
    RNG.normal(Y) ** 3,
    RNG.poisson(1 + Y),
    RNG.lognormal(Y),
    RNG.normal(1000 + 50 * Y, 100),
]
ODD_ROWS = np.array(
    [
        *([cell] * 4 for cell in (0, 1e-20, 1e6, -1e6, 0.5, NAN)),
        *([cell, 1, 2, 900] for cell in (NAN, INF, -INF, 1e12, -1, -0.0)),
        *([1, 2, 3, cell] for cell in (NAN, INF, 0, -1)),
        NUMBERS.min(0),
        NUMBERS.max(0),
    ]
)


def session_of(model):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    return InferenceSession(graph.SerializeToString())


def feed(session, X):
    """Pass each column as pandas gives it, with integers and booleans as floats."""
    if isinstance(X, np.ndarray):
        return {"X": X}
    dtypes = {"tensor(double)": float, "tensor(int64)": int, "tensor(string)": object}
    return {x.name: X[[x.name]].to_numpy(dtypes[x.type]) for x in session.get_inputs()}


def fit(*steps, X, y=Y):
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(*map(clone, steps), FisherDiscriminant()).fit(X, y)


def assert_same(model, X, session=None, atol=1e-9):
    """Compare a batch with Python's answer to each row. Return the refused rows."""
    session = session or session_of(model)
    labels, probabilities = session.run(None, feed(session, X))
    is_refused = np.zeros(len(X), bool)
    for i in range(len(X)):
        with warnings.catch_warnings(action="ignore"):
            try:
                label, expected = (
                    method(X[i : i + 1].copy())[0]
                    for method in (model.predict, model.predict_proba)
                )
            except (ValueError, TypeError):
                label, expected = getattr(model, "pos_label_", model.classes_[0]), NAN
                is_refused[i] = True
        assert_allclose(
            probabilities[i], expected, atol=atol, err_msg=f"{X[i : i + 1]}"
        )
        assert labels[i] == label
    assert not is_refused.all()
    return is_refused


TREE = DecisionTreeClassifier(max_depth=2, random_state=0)
NUMERIC_STEPS = [
    pre.StandardScaler(),
    pre.StandardScaler(with_mean=False),
    pre.StandardScaler(with_std=False),
    pre.RobustScaler(unit_variance=True),
    pre.RobustScaler(with_centering=False),
    pre.RobustScaler(with_scaling=False),
    pre.MinMaxScaler(),
    pre.MinMaxScaler((-2, 3), clip=True),
    pre.MaxAbsScaler(),
    pre.MaxAbsScaler(clip=True),
    *(pre.Normalizer(norm) for norm in ("l1", "l2", "max")),
    pre.Binarizer(threshold=1),
    pre.KBinsDiscretizer(),
    pre.KBinsDiscretizer(100, encode="ordinal", dtype=np.float32),
    pre.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
    pre.PolynomialFeatures(),
    pre.PolynomialFeatures((2, 3), interaction_only=True, include_bias=False),
    pre.PowerTransformer(),
    pre.PowerTransformer(standardize=False),
    make_column_transformer((pre.PowerTransformer("box-cox"), [2, 3])),
    pre.QuantileTransformer(n_quantiles=100),
    pre.FunctionTransformer(),
    pre.FunctionTransformer(validate=True),
    TfidfTransformer(),
    make_column_transformer((TfidfTransformer(norm="l1", sublinear_tf=True), [1, 2])),
    TfidfTransformer(norm=None, use_idf=False),
    SimpleImputer(),
    SimpleImputer(missing_values=1, strategy="constant", fill_value=0.5),
    SimpleImputer(missing_values=0, strategy="median", add_indicator=True),
    SimpleImputer(missing_values=pd.NA, strategy="constant", fill_value=-3),
    decomposition.PCA(2),
    decomposition.PCA(whiten=True),
    decomposition.IncrementalPCA(3, whiten=True),
    decomposition.TruncatedSVD(random_state=0),
    random_projection.GaussianRandomProjection(3, random_state=0),
    random_projection.SparseRandomProjection(3, random_state=0),
    NeighborhoodComponentsAnalysis(2, max_iter=2, random_state=0),
    FisherDiscriminant(),
    feature_selection.GenericUnivariateSelect(mode="k_best", param=2),
    feature_selection.RFE(TREE),
    feature_selection.RFECV(TREE, cv=2),
    feature_selection.SelectFdr(),
    feature_selection.SelectFpr(),
    feature_selection.SelectFromModel(TREE),
    feature_selection.SelectFwe(),
    feature_selection.SelectKBest(k=1),
    feature_selection.SelectKBest(k=1).set_output(transform="pandas"),
    feature_selection.SelectPercentile(percentile=50),
    feature_selection.SequentialFeatureSelector(TREE, cv=2),
    feature_selection.VarianceThreshold(2),
]


@pytest.mark.parametrize("step", NUMERIC_STEPS, ids=lambda step: type(step).__name__)
@pytest.mark.parametrize("as_frame", [False, True])
def test_steps_on_numbers(step, as_frame):
    X, rows = NUMBERS.copy(), np.r_[NUMBERS[:8], ODD_ROWS]
    if as_frame:
        X, rows = (pd.DataFrame(x, columns=list("abcd")) for x in (X, rows))
    # The imputer shows which gaps the step lets through.
    assert_same(fit(step, SimpleImputer(), X=X), rows)


@pytest.mark.parametrize(
    "step",
    [
        pre.StandardScaler(),
        pre.MinMaxScaler(clip=True),
        pre.PowerTransformer(),
        pre.QuantileTransformer(n_quantiles=50),
        make_pipeline(SimpleImputer(), pre.KBinsDiscretizer(encode="onehot-dense")),
        make_pipeline(SimpleImputer(), decomposition.PCA(3, whiten=True)),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_constant_column_and_one_with_gaps(step):
    X = np.c_[NUMBERS[:, 0], np.ones(N), np.where(Y, NAN, NUMBERS[:, 2]), NUMBERS[:, 3]]
    assert_same(fit(step, SimpleImputer(), X=X), np.r_[X[:8], ODD_ROWS])


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_imputer_that_adds_and_drops_columns(keep, dtype):
    X = np.where([0, 1, 0, 0] | np.outer(NUMBERS[:, 1] > 1, [1, 0, 0, 1]), NAN, NUMBERS)
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=keep)
    assert_same(fit(imputer, X=X.astype(dtype)), np.r_[X[:8], ODD_ROWS])


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
@pytest.mark.parametrize("offset", [20, 2000])
def test_a_power_that_leaves_only_the_last_digits(method, offset):
    X = NUMBERS[:, 1:3] + offset
    assert_same(fit(pre.PowerTransformer(method), X=X), X[:20], atol=1e-6)


def test_steps_fitted_on_a_sparse_matrix():
    X = sparse.csr_array(np.maximum(NUMBERS - [0, 0, 1, 1000], 0))
    steps = (
        pre.QuantileTransformer(n_quantiles=20),
        pre.MaxAbsScaler(),
        pre.Normalizer(),
    )
    model = fit(*steps, X=X)
    probabilities = session_of(model).run(None, {"X": X.toarray()})[1]
    assert_allclose(probabilities, model.predict_proba(X))


def categories(*levels, dtype=object):
    """Return a column whose levels grow rarer, and each have their own risk."""
    at = np.minimum(np.random.default_rng(1).geometric(0.5 - 0.2 * Y), len(levels)) - 1
    return pd.Series([levels[i] for i in at], dtype=dtype)


ENCODERS = [
    pre.OneHotEncoder(),
    pre.OneHotEncoder(drop="first", handle_unknown="ignore"),
    pre.OneHotEncoder(drop="if_binary", sparse_output=False, dtype=bool),
    pre.OneHotEncoder(min_frequency=45, handle_unknown="infrequent_if_exist"),
    pre.OneHotEncoder(max_categories=3, drop="first", handle_unknown="warn"),
    pre.OneHotEncoder(max_categories=2, drop="if_binary", handle_unknown="ignore"),
    pre.OneHotEncoder(sparse_output=False).set_output(transform="pandas"),
    pre.OrdinalEncoder(),
    pre.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    ),
    pre.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=NAN, max_categories=3
    ),
    pre.TargetEncoder(),
]
GAPS = [NAN, None, pd.NA]
COLUMNS = {
    "no gaps": (categories("a", "b", "c", "d", "é"), ["z", "A", *GAPS]),
    "NaN": (categories("a", NAN, "c", "None", dtype="str"), ["z"]),
    "None": (categories("a", None, "c", "nan"), ["z", pd.NA]),
    "both": (categories("a", None, NAN, "d"), ["z", pd.NA]),
    "blank": (categories("a", "", "c"), ["z", *GAPS]),
    "floats": (categories(0.1, NAN, 0.0, -3.0, dtype=float), [0.1 + 1e-12, -0.0, INF]),
    "ids": (categories(*range(10**8, 10**8 + 4), dtype=int), [0, 10**8 + 4]),
    "long ids": (categories(*range(2**60, 2**60 + 4), dtype=int), [0, 2**60 + 4]),
    "booleans": (categories(True, None, False), []),
}


def with_more(column, cells):
    cells = pd.Series([*column.drop_duplicates(), *cells], dtype=column.dtype)
    return pd.DataFrame({"k": cells, "two": "no", "one": "same"})


@pytest.mark.parametrize("encoder", ENCODERS, ids=lambda step: type(step).__name__)
@pytest.mark.parametrize("case", COLUMNS)
def test_encoders(encoder, case):
    column, others = COLUMNS[case]
    two = np.where(NUMBERS[:, 0] > 0, "yes", "no")
    X = pd.DataFrame({"k": column, "two": two, "one": "same"})
    steps = encoder, pre.MaxAbsScaler(), SimpleImputer(add_indicator=True)
    assert_same(fit(*steps, X=X), with_more(column, others))


def test_target_encoding_of_several_classes():
    X = pd.DataFrame({"k": categories("a", NAN, "c"), "two": categories("no", "yes")})
    model = fit(pre.TargetEncoder(), X=X, y=np.minimum(NUMBERS[:, 1], 2).astype(int))
    assert_same(model, with_more(X["k"], ["z"]).drop(columns="one"))


@pytest.mark.parametrize("marker", [NAN, None, pd.NA, "?"], ids=str)
@pytest.mark.parametrize("strategy", ["most_frequent", "constant"])
@pytest.mark.parametrize("unknown", ["error", "ignore"])
def test_an_imputer_of_text_and_numbers(marker, strategy, unknown):
    X = pd.DataFrame({"k": categories("a", marker, "c"), "n": NUMBERS[:, 1]})
    imputer = SimpleImputer(
        missing_values=marker, strategy=strategy, add_indicator=True
    )
    model = fit(imputer, pre.OneHotEncoder(handle_unknown=unknown), X=X)
    k = pd.Series(["a", "c", "z", "?", *GAPS, "a", "a"], dtype=object)
    gap = None if marker is None else NAN
    n = pd.Series([1.0] * 7 + [99.0, gap], dtype=object)
    assert_same(model, pd.DataFrame({"k": k, "n": n}))


@pytest.mark.parametrize("gap", [NAN, None], ids=str)
@pytest.mark.parametrize("imputes", [False, True])
def test_the_empty_string_is_the_gap_of_training(gap, imputes):
    X = pd.DataFrame({"k": categories("a", gap, "c")})
    steps = [SimpleImputer(strategy="constant")] * imputes
    model = fit(*steps, pre.OneHotEncoder(handle_unknown="ignore"), X=X)
    probabilities = session_of(model).run(None, {"k": X.fillna("").to_numpy()})[1]
    assert_allclose(probabilities, model.predict_proba(X))


@pytest.mark.parametrize(("gap", "twin"), [(NAN, "nan"), (None, "None"), (NAN, "")])
def test_a_category_that_is_spelt_like_its_gap_is_refused(gap, twin):
    model = fit(pre.OneHotEncoder(), X=pd.DataFrame({"k": categories("a", gap, twin)}))
    with pytest.raises(ValueError, match=f"OneHotEncoder.*{twin!r} in column 'k'"):
        to_onnx(model)


@pytest.fixture(scope="module")
def table():
    X = pd.DataFrame(NUMBERS, columns=list("abcd"))
    return X.assign(k=categories("web", NAN, "shop", dtype="str"), note="unread")


def odd_table():
    X = pd.DataFrame(np.r_[NUMBERS[:6], ODD_ROWS], columns=list("abcd"))
    return X.assign(k=np.resize(np.array(["web", NAN, "new"], object), len(X)), note="")


def test_nested_steps(table):
    union = FeatureUnion(
        [("same", "passthrough"), ("no", "drop"), ("pca", decomposition.PCA(1))],
        transformer_weights={"pca": 3},
    )
    select = ColumnTransformer(
        [
            ("text", "passthrough", ["k"]),
            ("slice", make_pipeline(SimpleImputer(), union), slice("a", "b")),
            ("mask", pre.MinMaxScaler(), np.arange(6) == 2),
            ("none", pre.Normalizer(), make_column_selector("nothing")),
            ("no", "drop", [-1]),
        ],
        remainder="passthrough",
        transformer_weights={"mask": 0.5, "remainder": 2},
    ).set_output(transform="pandas")
    encode = make_column_transformer(
        (pre.OneHotEncoder(handle_unknown="ignore"), ["text__k"]),
        remainder=pre.StandardScaler(),
    )
    steps = select, encode, SMOTE(random_state=0), pre.Normalizer(), "passthrough"
    pipeline = make_sampling_pipeline(*steps, FisherDiscriminant())
    assert_same(ThresholdTuner(pipeline, cv=2).fit(table, Y), odd_table())


def test_a_frozen_step_takes_its_columns_by_name(table):
    frozen = make_column_transformer((pre.StandardScaler(), [0])).fit(table[["b", "a"]])
    keep = make_column_transformer(
        ("passthrough", ["a", "b"]), verbose_feature_names_out=False
    ).set_output(transform="pandas")
    assert_same(fit(keep, FrozenEstimator(frozen), X=table), odd_table())


def test_an_array_of_text_and_numbers(table):
    X = table[["k", "a"]].to_numpy()
    encode = make_column_transformer(
        (pre.OneHotEncoder(), [0]), remainder="passthrough"
    )
    model = fit(encode, X=X)
    cells = {"x0": X[:, :1], "x1": X[:, 1:].astype(float)}
    assert_allclose(session_of(model).run(None, cells)[1], model.predict_proba(X))


def test_a_dropped_column_need_not_be_fed(table):
    model = fit(make_column_transformer((pre.StandardScaler(), ["a"])), X=table)
    session = session_of(model)
    assert [x.name for x in session.get_inputs()] == ["a"]
    for names in "a", "abcd":
        cells = {name: table[[name]].to_numpy() for name in names}
        assert_allclose(session.run(None, cells)[1], model.predict_proba(table))


def test_a_network_behind_steps_that_keep_text(table):
    fill = make_column_transformer(
        (SimpleImputer(strategy="constant"), ["k"]), remainder="passthrough"
    ).set_output(transform="pandas")
    model = make_pipeline(fill, FocalMLPClassifier(**SMALL)).fit(table, Y)
    assert_same(model, odd_table(), atol=1e-6)


def test_skl2onnx_has_a_tuners_steps_traced(table):
    X = table[["k", "a", "b"]].astype({"k": object})
    encode = make_column_transformer(
        (pre.OneHotEncoder(), ["k", "b"]), (pre.PolynomialFeatures(), ["a"])
    )
    tuner = ThresholdTuner(make_pipeline(encode, FisherDiscriminant())).fit(X, Y)
    graph = skl2onnx.to_onnx(tuner, X[:1], options={"zipmap": False})
    session = InferenceSession(graph.SerializeToString())
    assert_same(tuner, odd_table()[list(X)], session)


class Doubling(pre.StandardScaler):
    def transform(self, X):
        return 2 * super().transform(X)


class DoublingPipeline(Pipeline):
    def transform(self, X):
        return 2 * super().transform(X)


class Contrary(FisherDiscriminant):
    def decision_function(self, X):
        return -super().decision_function(X)


@pytest.mark.parametrize(
    "step",
    [
        Doubling(),
        DoublingPipeline([("scale", pre.StandardScaler())]),
        Contrary(),
        KNNImputer(),
        pre.FunctionTransformer(np.cbrt),
        pre.QuantileTransformer(n_quantiles=9, output_distribution="normal"),
        pre.QuantileTransformer(n_quantiles=9, ignore_implicit_zeros=True),
        pre.OrdinalEncoder(dtype=np.float16),
    ],
    ids=lambda step: type(step).__name__,
)
@pytest.mark.parametrize("nested", [False, True])
def test_other_steps_are_refused_by_name(step, nested):
    model = fit(make_column_transformer((step, [0, 1])) if nested else step, X=NUMBERS)
    with pytest.raises(ValueError, match=f"^{type(step).__name__} cannot.*joblib"):
        to_onnx(model)


def test_a_subclass_that_keeps_its_parents_answers_is_exported():
    class Renamed(FisherDiscriminant):
        pass

    assert_same(Renamed().fit(NUMBERS, Y), ODD_ROWS)


def test_categories_that_no_input_holds_are_refused():
    days = pd.DataFrame({"day": pd.to_datetime(NUMBERS[:, 1], unit="D")})
    with pytest.raises(ValueError, match=r"OneHotEncoder.*column 'day'"):
        to_onnx(fit(pre.OneHotEncoder(), X=days))


# Without a pipeline


@pytest.fixture(scope="module")
def shops():
    X = pd.DataFrame(
        {
            "shop": categories("Web", None, "none", "WEB", "São Paulo"),
            "code": categories("007", "12.50", "x", "yes").array[::-1],
            "amount": NUMBERS[:, 2],
            "same": 1.0,
        }
    ).astype({"code": "category"})
    network = FocalMLPClassifier(**SMALL).fit(X, Y)
    costs = {"fp": 2, "fn": "amount"}
    return ThresholdTuner(network, costs=costs, cv=2).fit(X, Y), X


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("shop", [*GAPS, "", "  ", "none", "NONE", "new", "🙂"]),
        ("shop", ["Web", "WEB", "web", " wEb  ", "SÃO PAULO ", "sa\u0303o paulo"]),
        ("code", ["7", "0007", " 7.0", "12.5", "012.500", "8", "-7", "True", "1"]),
    ],
)
def test_a_network_reads_gaps_and_spellings_as_python_does(shops, name, cells):
    tuner, X = shops
    rows = X[: len(cells)].assign(**{name: pd.Series(cells, dtype=object)})
    session = session_of(tuner)
    assert not assert_same(tuner, rows, session, atol=1e-6).any()
    for i in range(len(rows)):
        assert_same(tuner, rows[i : i + 1], session, atol=1e-6)
    assert session.run(None, feed(session, rows[:0]))[1].shape == (0, 2)


def test_a_category_keeps_a_spelling_that_a_gap_shares():
    X = pd.DataFrame({"k": categories("a", "None", NAN, "nan")})
    model = FocalMLPClassifier(**SMALL).fit(X, Y)
    probabilities = session_of(model).run(None, {"k": X.fillna("").to_numpy()})[1]
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)


def test_a_row_with_a_bad_cost_is_an_alert_without_probabilities(shops):
    tuner, X = shops
    rows = X[:6].assign(amount=[NAN, INF, -1, 0, 1e9, 1], same=[1] * 5 + [INF])
    assert_array_equal(assert_same(tuner, rows, atol=1e-6), [1, 1, 1, 0, 0, 0])


@pytest.mark.parametrize(
    "model",
    [
        FisherDiscriminant(),
        ThresholdTuner(FisherDiscriminant(), pos_label=False),
        FocalMLPClassifier(**SMALL),
        FocalMLPClassifier(encoding=None, **SMALL),
    ],
)
def test_cells_that_a_classifier_refuses(model):
    rows = np.r_[ODD_ROWS, [[1e16, 1, 2, 3]]]
    assert assert_same(clone(model).fit(NUMBERS, Y), rows, atol=1e-6).any()
