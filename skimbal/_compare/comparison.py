"""The result of `compare`: pooling the folds, ranking the strategies, and the table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Literal, Self

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame

from skimbal._compare.evaluation import FoldResult
from skimbal._threshold.evaluation import Proportion, Verdict
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import Limit
from skimbal._utils.arrays import Label
from skimbal._utils.display import align_columns, format_amount

HEADINGS = {
    "average_precision": "Avg precision",
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "g_mean": "G-mean",
    "brier": "Brier",
    "fit_time": "Fit, s",
}
# A goal's own columns take the place of the others in the printed table.
_BESIDE_A_GOAL = ("average_precision", "precision", "recall", "fit_time")


@dataclass(frozen=True)
class LimitResult:
    """How a strategy stands to one limit.

    Parameters
    ----------
    limit : float
        The limit's value.
    rate : float
        The rate that it is on, over all the test rows. NaN if any fold has no rule.
    verdict : {"met", "just missed", "missed", "not measured", "out of reach"}
        Whether that rate meets the limit.
    folds_met : ndarray of shape (n_folds,)
        Whether each fold's own rate does.
    """

    limit: float
    rate: float
    verdict: str
    folds_met: np.ndarray

    @classmethod
    def from_folds(cls, limit: Limit, folds: Sequence[Proportion | None]) -> Self:
        """Pool the folds, where None is one in which no threshold met the limits."""
        met = [
            s is not None and Verdict.from_rate(limit, s) is Verdict.MET for s in folds
        ]
        rates = [rate for rate in folds if rate is not None]
        if len(rates) < len(folds):
            return cls(limit.value, np.nan, "out of reach", np.array(met))
        pooled = Proportion.pooled(rates)
        verdict = Verdict.from_rate(limit, pooled).value
        return cls(limit.value, pooled.value, verdict, np.array(met))


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The result of :func:`compare`. It prints as a table of means and deviations.

    Parameters
    ----------
    scores : dict of dict of ndarray of shape (n_folds,)
        Each fold's result, by strategy and then by metric. With a goal, the best
        strategy comes first, and "objective" is what a tuner's ``score`` would give.
    pos_label : label or None
        The class that was scored, or None for macro averages over three or more.
    objective : str or None, default=None
        What the strategies are ranked by: "cost", a metric's name or "scorer". None if
        no goal was given.
    limits : dict of dict, default={}
        By strategy and then by limit, such as "min_recall": the ``rate`` over all the
        test rows, the ``verdict`` on it, and ``folds_met``, with a value for each fold.
    """

    scores: dict[str, dict[str, np.ndarray]]
    pos_label: Label | None
    objective: str | None = None
    limits: dict[str, dict[str, LimitResult]] = field(default_factory=dict)

    def to_frame(
        self, backend: Literal["pandas", "polars", "pyarrow"] = "pandas"
    ) -> IntoDataFrame:
        """Return the table as a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library to use, which must be installed.

        Returns
        -------
        data frame
            A row for each strategy, with the columns "strategy" and, for each metric,
            its mean and its standard deviation over the folds, as "f1" and "f1_std".
            A goal adds "objective" and, for each limit, its verdict and its rate, as
            "min_recall" and "min_recall_rate".
        """
        columns: dict[str, list[str] | list[float]] = {"strategy": list(self.scores)}
        for metric in self._first:
            folds = np.array([row[metric] for row in self.scores.values()])
            columns[metric] = folds.mean(axis=1).tolist()
            columns[f"{metric}_std"] = folds.std(axis=1).tolist()
        for name in self._first_limits:
            results = [row[name] for row in self.limits.values()]
            columns[name] = [result.verdict for result in results]
            columns[f"{name}_rate"] = [result.rate for result in results]
        frame = nw.from_dict(columns, backend=backend)
        return frame.to_native()

    def __repr__(self) -> str:
        return "\n".join([self._caption(), *align_columns(self._cells())])

    def _repr_html_(self) -> str:
        html = [f"<table><caption>{escape(self._caption())}</caption>"]
        for position, row in enumerate(self._cells()):
            tag = "td" if position else "th"
            html += ["<tr>", *(f"<{tag}>{escape(c)}</{tag}>" for c in row), "</tr>"]
        return "".join([*html, "</table>"])

    @property
    def _first(self) -> dict[str, np.ndarray]:
        return next(iter(self.scores.values()))

    @property
    def _first_limits(self) -> dict[str, LimitResult]:
        return next(iter(self.limits.values()), {})

    def _caption(self) -> str:
        n_folds = len(self._first["f1"])
        of = "macro averages" if self.pos_label is None else f"class {self.pos_label!r}"
        caption = f"Mean ± standard deviation over {n_folds} folds, for {of}"
        if self._first_limits:
            return f"{caption}. Best {self.objective} within the limits first"
        if self.objective is not None:
            caption += f". Best {self.objective} first"
        if unmet := [n for n, row in self.scores.items() if np.isnan(row["f1"]).any()]:
            caption += f". Own limits out of reach for {', '.join(unmet)}"
        return caption

    def _cells(self) -> list[list[str]]:
        columns = {"Strategy": list(self.scores)}
        if self.objective == "cost":
            columns["Cost a row"] = [
                _cost(-row["objective"]) for row in self.scores.values()
            ]
        elif self.objective is not None:
            heading = HEADINGS.get(self.objective, self.objective)
            columns[heading] = self._means("objective")
        for name, result in self._first_limits.items():
            cells = [_verdict(row[name]) for row in self.limits.values()]
            columns[f"{name}={result.limit}"] = cells
        for metric in HEADINGS if self.objective is None else _BESIDE_A_GOAL:
            if f"min_{metric}" not in self._first_limits:
                columns.setdefault(HEADINGS[metric], self._means(metric))
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]

    def _means(self, metric: str) -> list[str]:
        folds = (row[metric] for row in self.scores.values())
        return [
            "-" if np.isnan(f).any() else f"{f.mean():.3f}±{f.std():.3f}" for f in folds
        ]


def tabulate(
    results: Iterable[FoldResult], pos_label: Label | None, goal: Goal | None
) -> Comparison:
    """Gather each strategy's folds and, if there is a goal, put the best first."""
    folds = defaultdict(list)
    for result in results:
        folds[result.strategy].append(result)
    metrics = [*HEADINGS] if goal is None else ["objective", *HEADINGS]
    scores = {
        strategy: {name: np.array([getattr(f, name) for f in own]) for name in metrics}
        for strategy, own in folds.items()
    }
    if goal is None:
        return Comparison(scores, pos_label)
    limits = {strategy: _limit_results(goal, own) for strategy, own in folds.items()}
    ranked = sorted(folds, key=lambda name: _rank(folds[name], limits[name].values()))
    return Comparison(
        {name: scores[name] for name in ranked},
        pos_label,
        goal.objective_name,
        {name: limits[name] for name in ranked},
    )


def _limit_results(goal: Goal, folds: list[FoldResult]) -> dict[str, LimitResult]:
    return {
        limit.name: LimitResult.from_folds(
            limit, [None if fold.rates is None else fold.rates[i] for fold in folds]
        )
        for i, limit in enumerate(goal.limits.each)
    }


def _rank(folds: list[FoldResult], limits: Iterable[LimitResult]) -> tuple[int, float]:
    """Return a key that sorts by meeting the limits, and then by the objective.

    Without `confidence`, a rule is tuned to the very edge of a limit and falls on
    either side of it by chance, so its near miss counts as met.
    """
    if n_without_rule := sum(fold.rates is None for fold in folds):
        return 2, n_without_rule
    accepted = [Verdict.MET]
    if all(fold.is_tuned_to_limits for fold in folds):
        accepted.append(Verdict.NEAR)
    misses = any(limit.verdict not in accepted for limit in limits)
    return int(misses), -float(np.mean([fold.objective for fold in folds]))


def _cost(folds: np.ndarray) -> str:
    if np.isnan(folds).any():
        return "-"
    return f"{format_amount(folds.mean())}±{format_amount(folds.std())}"


def _verdict(result: LimitResult) -> str:
    if np.isnan(result.rate):
        return result.verdict
    in_folds = f"{result.folds_met.sum()}/{len(result.folds_met)}"
    return f"{result.rate:#.3g} {result.verdict} ({in_folds} met)"
