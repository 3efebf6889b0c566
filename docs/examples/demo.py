"""A search beside a perceptron on real images, and then a raw table of claims."""

from tempfile import TemporaryDirectory

from sklearn.datasets import load_digits
from sklearn.linear_model import Perceptron
from sklearn.metrics import confusion_matrix, f1_score, precision_score, recall_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skimbal import FocalMLPClassifier, ThresholdTuner
from skimbal.datasets import make_claims

GAMMAS, THRESHOLDS = [0, 2, 5], [0.1, 0.5, "auto"]


def search(X, y):
    """Search gamma and the threshold, and test the best beside a perceptron."""
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.5, stratify=y, random_state=0
    )
    grid = {"estimator__gamma": GAMMAS, "threshold": THRESHOLDS}
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    with TemporaryDirectory() as cache:  # so that the thresholds share each fit
        tuner = ThresholdTuner(FocalMLPClassifier(random_state=0), memory=cache)
        best = GridSearchCV(tuner, grid, cv=cv).fit(X, y)

    print("\nCross-validated F1, by threshold:")
    print(" " * 8, *(f"{threshold:>6}" for threshold in THRESHOLDS))
    scores = best.cv_results_["mean_test_score"].reshape(len(GAMMAS), -1)
    for gamma, row in zip(GAMMAS, scores, strict=True):
        print(f"gamma {gamma} ", *(f"{score:6.3f}" for score in row))
    print(f"Best: {best.best_params_}")

    perceptron = make_pipeline(StandardScaler(), Perceptron(random_state=0))
    models = {"Best of the search": best, "Perceptron": perceptron.fit(X, y)}
    print(f"\nOn {len(y_test)} other images, {y_test.sum()} of them eights:")
    for name, model in models.items():
        flagged = model.predict(X_test)
        print(
            f"{name:<19} precision: {precision_score(y_test, flagged):.3f}",
            f" recall: {recall_score(y_test, flagged):.3f}",
            f" F1: {f1_score(y_test, flagged):.3f}",
        )
    print("Confusion matrix of the best, true by predicted class, the eights last:")
    print(confusion_matrix(y_test, best.predict(X_test)))


def raw_table(X, y):
    """Train on the earlier claims as they are, and explain and audit the later ones."""
    X, X_new, y, y_new = train_test_split(X, y, shuffle=False)
    model = ThresholdTuner(FocalMLPClassifier(random_state=0)).fit(X, y)
    print(f"\nColumns, as read: {model.estimator_.column_kinds_}")

    alerts = X_new[model.predict(X_new) == "fraud"]
    print(f"\nWhy the first 5 of {len(alerts)} later claims are flagged, in log-odds:")
    print(model.reasons(alerts[:5]))
    print("\nOnce their labels are known:")
    print(model.report(X_new, y_new))
    print("\nIf the amounts came in cents:")
    print(model.drift(X_new.assign(amount=100 * X_new["amount"])))


if __name__ == "__main__":
    images, digit = load_digits(return_X_y=True)
    print("1. Finding the eights among scikit-learn's handwritten digits.")
    search(images, (digit == 8).astype(int))

    claims, labels = make_claims(20_000)
    print("\n2. Finding fraud in a raw table of generated claims, such as this one:")
    print(claims.iloc[0].to_dict())
    raw_table(claims, labels)
