"""Text in any script, and the names, codes and ids that are read by substrings."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from skimbal import FocalMLPClassifier
from skimbal._columns.schema import Table
from skimbal._encoding import ridge
from skimbal._encoding.substrings import find_substrings, list_substrings, to_string
from skimbal._encoding.text import TextEncoder
from skimbal._encoding.training_data import TrainingData
from skimbal._utils.labels import Labels

# Filler words, the word of the rare class, and its near miss.
SCRIPTS = {
    "Latin": ("café crédit carte banque été reçu hôtel", "volé", "vélo"),
    "Russian": ("деньги счёт банк карта магазин время", "кража", "краса"),
    "Hindi": ("पैसा खाता बैंक कार्ड दुकान फोन आज", "चोरी", "चारा"),
    "Korean": ("은행 카드 가게 전화 오늘 시간 도시", "도난", "도남"),
    "Chinese": ("银行 账户 商店 电话 今天 时间 城市", "被盗", "被告"),
    "emoji": ("money bank card shop phone today", "😡", "😀"),
    "only emoji": ("🚗 🏠 📞 💳 🛒 🕐 🌧", "😡", "😀"),
    "codes": ("E100 E204 W17 X9 Q55 R2 T800", "E-41", "E-14"),
    "marks": ("money bank card shop phone today", "?!", "."),
}


def fit(X, y, **options):
    return FocalMLPClassifier(random_state=0, **options).fit(X, y)


def notes(filler, keys, space=" "):
    rng = np.random.default_rng(0)
    words = rng.choice(np.array(filler.split(), object), (len(keys), 6))
    words[np.arange(len(keys)), rng.integers(6, size=len(keys))] = keys
    return [space.join(row) for row in words]


def fit_scores(texts, y):
    """Return the function from texts to scores, or None if they are not read."""
    table = Table.from_training_data(pd.DataFrame({"a": texts}))
    data = TrainingData.from_table(table, Labels.read(y))
    (column,) = table.texts
    encoder = TextEncoder.fit(data, column, np.random.default_rng(0))
    return encoder and (
        lambda new: encoder.transform_table(
            table.schema.transform(pd.DataFrame({"a": new}))
        )
    )


def payees(n, form, seed=0):
    rng = np.random.default_rng(seed)
    is_risky = rng.random(n) < 0.1
    shops = np.where(is_risky, "QUICKCOIN", rng.choice(["GROCER", "CHEMIST"], n))
    names = list(map(form, shops, rng.integers(10**9, size=n)))
    y = rng.random(n) < np.where(is_risky, 0.8, 0.01)
    return pd.DataFrame({"payee": names, "x": rng.normal(size=n)}), y, is_risky


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_word_is_found_in_any_script_case_and_normal_form(script):
    filler, rare, usual = SCRIPTS[script]
    y = np.arange(700) % 10 == 0
    texts = notes(filler, np.where(y, rare, usual), " " * (script != "Chinese"))
    score = fit_scores(texts[:500], y[:500])
    encoded = score(texts[500:])
    assert roc_auc_score(y[500:], encoded[:, -1]) > 0.99
    respelt = [unicodedata.normalize("NFD", text).upper() for text in texts[500:]]
    assert_array_equal(score(respelt), encoded)


def test_a_texts_score_does_not_depend_on_its_neighbours():
    y = np.arange(300) % 5 == 0
    texts = notes(SCRIPTS["emoji"][0], np.where(y, "theft", "refund"))
    score = fit_scores(texts, y)
    odd = [
        "",
        None,
        "a",
        "\0",
        "\ud800 theft",
        "theft" * 50_000,
        "ÿ",
        " x\n",
        *texts[:9],
    ]
    alone = [score(pd.Series([text], dtype=object))[0] for text in odd]
    assert_array_equal(score(pd.Series(odd, dtype=object)), alone)


def test_forty_texts_are_enough():
    y = np.arange(240) % 4 == 0
    texts = notes(SCRIPTS["emoji"][0], np.where(y, "theft", "refund"))
    assert (
        roc_auc_score(y[40:], fit_scores(texts[:40], y[:40])(texts[40:])[:, 1]) > 0.99
    )


def test_each_of_a_hundred_classes_has_a_score():
    y = np.arange(2500) % 100
    texts = notes(" ".join(f"w{i}" for i in range(300)), [f"topic{k}" for k in y])
    scores = fit_scores(texts[:2000], y[:2000])(texts[2000:])[:, 1:]
    assert np.mean(scores.argmax(axis=1) == y[2000:]) > 0.98


def test_the_solver_finds_a_ridge_classifier(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_STEPS", 60)
    rng = np.random.default_rng(0)
    X, y = np.float32(rng.random((200, 12)) < 0.3), rng.random(200) < 0.2
    matrix = ridge.TermMatrix.from_counts(sparse.csr_array(X))
    coef, intercept = matrix.fit_ridge(y[:, None], np.ones(200), np.ones(12, bool))

    ratios = np.log((X[y].mean(0) + 10 / 200) / (X[~y].mean(0) + 10 / 200))
    scaled = X * np.sqrt(np.abs(ratios) * (1 - np.log(X.mean(0))))
    scaled /= np.sqrt((scaled**2).sum(1).mean())
    weights = 0.5 / np.where(y, y.mean(), 1 - y.mean())
    expected = Ridge(3).fit(scaled, 2 * y - 1, weights).predict(scaled)
    assert_allclose((X @ coef + intercept)[:, 0], expected, atol=1e-4)


def test_substrings_are_found_as_python_finds_them():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("ab1 -я東😡"), 7)) for _ in range(300)]
    keys, has = list_substrings(texts)
    substrings = list(map(to_string, keys.tolist()))
    expected = [[each in f" {text} " for each in substrings] for text in texts]
    assert_array_equal(has.toarray(), expected)
    assert_array_equal(find_substrings(texts, keys), expected)
    assert all(each.strip() and " " not in each[1:-1] for each in substrings)


@pytest.mark.parametrize(
    ("form", "kind"),
    [("{}{}".format, "text"), (lambda shop, n: f"{shop} {n % 2000}", "category")],
)
def test_a_name_is_found_beside_a_reference_number(form, kind):
    X, y, is_risky = payees(2000, form)
    model = fit(X[:1500], y[:1500])
    assert model.column_kinds_["payee"] == kind
    scores = model.decision_function(X[1500:1560])
    assert roc_auc_score(is_risky[1500:], model.decision_function(X[1500:])) > 0.99
    loaded, records = pickle.loads(pickle.dumps(model)), X[1500:1560].to_dict("records")
    assert_array_equal([loaded.decision_function([r])[0] for r in records], scores)
    assert model.explain(X[:5])["values"].shape == (5, 2)
    model.partial_fit(X[1500:], y[1500:])


def test_a_matrix_takes_unique_strings_for_missing_and_keras_refuses_them():
    X, y, _ = payees(1000, "{}{}".format)
    model = fit(X.set_axis([0, 1], axis=1), y)
    matrix = np.column_stack([np.zeros(9), X["x"][:9]])
    expected = model.predict_proba(pd.DataFrame({0: [None] * 9, 1: X["x"][:9]}))
    assert_allclose(model.predict_proba(matrix), expected)
    with pytest.raises(ValueError, match=r"columns \[0\] have text"):
        model.to_keras()


@pytest.mark.parametrize("seed", range(5))
def test_substrings_that_add_nothing_to_the_category_are_not_read(seed):
    rng = np.random.default_rng(seed)
    ids = np.array([rng.bytes(5).hex() for _ in range(2000)])
    assert fit_scores(ids, rng.random(2000) < 0.1) is None
    level = rng.integers(500, size=2000)
    assert fit_scores(ids[level], rng.random(2000) < 0.02 + 0.7 * (level < 50)) is None


def test_free_text_is_read_whatever_the_labels():
    y = np.random.default_rng(0).random(100) < 0.2
    assert fit_scores(notes(SCRIPTS["emoji"][0], ["note"] * 100), y)


def test_a_first_chunk_of_one_class_is_taken():
    X = pd.DataFrame({"note": notes(SCRIPTS["emoji"][0], ["note"] * 200)})
    model = FocalMLPClassifier(random_state=0).partial_fit(X, [0] * 200, [0, 1])
    assert not model.predict(X).any()
