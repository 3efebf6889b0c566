"""Find the eights among scikit-learn's digits: a search, then a comparison."""

from tempfile import TemporaryDirectory

from sklearn.datasets import load_digits
from sklearn.metrics import confusion_matrix, precision_score, recall_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split

from skimbal import FocalMLPClassifier, ThresholdTuner, compare


def search(X, y):
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, stratify=y, random_state=0
    )
    grid = {"estimator__gamma": [0, 1, 2], "threshold": [0.1, 0.3, "auto"]}
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    with TemporaryDirectory() as cache:
        model = ThresholdTuner(FocalMLPClassifier(random_state=0), memory=cache)
        best = GridSearchCV(model, grid, cv=cv).fit(X_train, y_train)

    flagged = best.predict(X_test)
    print(f"Best: {best.best_params_}, at a mean F1 of {best.best_score_:.3f}")
    print(f"Held-out precision: {precision_score(y_test, flagged):.3f}")
    print(f"Held-out recall:    {recall_score(y_test, flagged):.3f}")
    print("Confusion matrix, true by predicted class, the eights last:")
    print(confusion_matrix(y_test, flagged))


if __name__ == "__main__":
    X, digit = load_digits(return_X_y=True)
    y = (digit == 8).astype(int)
    print(f"Searching gamma and threshold for {y.sum()} eights in {len(y)} images.")
    search(X, y)
    print("\nComparing strategies on the same folds.")
    print(compare(X, y, verbose=True))
