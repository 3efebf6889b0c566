"""The result of `compare`: pooling the folds, ranking the strategies, and the table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._compare.difference import Difference, paired_estimates
from skimbal._compare.evaluation import FoldResult
from skimbal._compare.metrics import HEADINGS
from skimbal._threshold.evaluation import Proportion, Verdict
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import Limit
from skimbal._utils.arrays import Label
from skimbal._utils.display import Displayable, TextTable, format_amount, format_name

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


@dataclass(frozen=True)
class Results:
    """Each strategy's results by fold, and how they came about."""

    folds: dict[str, list[FoldResult]]
    goal: Goal | None
    is_cross_validated: bool  # if not, the one fold is all the rows


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayable):
    """The result of :func:`compare`. It prints as a table of means and deviations.

    ``to_frame()`` has a row for each strategy, with the columns "strategy" and, for
    each metric, its mean and its standard deviation over the folds, as "f1" and
    "f1_std". A goal adds "objective" and, for each limit, its verdict and its rate, as
    "min_recall" and "min_recall_rate". Frozen models alone have one fold, of all rows.

    Attributes
    ----------
    scores : dict of dict of ndarray of shape (n_folds,)
        Each fold's result, by strategy and then by metric. With a goal, the best
        strategy comes first, and "objective" is what a tuner's ``score`` would give.
    pos_label : label or None
        The class that was scored, or None for macro averages over three or more.
    objective : str or None
        What the strategies are ranked by: "cost", a metric's name or "scorer". None if
        no goal was given.
    limits : dict of dict
        By strategy and then by limit, such as "min_recall": the ``rate`` over all the
        test rows, the ``verdict`` on it, and ``folds_met``, with a value for each fold.
    notes : tuple of str
        What to bear in mind, as printed below the table.
    """

    scores: dict[str, dict[str, np.ndarray]]
    pos_label: Label | None
    objective: str | None
    limits: dict[str, dict[str, LimitResult]]
    notes: tuple[str, ...]
    _results: Results

    def difference(self, a: str, b: str) -> Difference:
        """Subtract one strategy's metrics from another's, with 95% intervals.

        The two are paired on the same rows, and the intervals allow for weights and
        groups. They are about the models that were scored, on new rows from the same
        source. Folds show only a part of how much other training rows would change
        those models.

        Parameters
        ----------
        a : str
            A strategy's name, as in the table.
        b : str
            The name of the strategy to subtract.

        Returns
        -------
        Difference
            It prints as a table, and ``to_frame()`` gives the columns "segment",
            "metric", "value", "low" and "high". The metrics are the table's, with
            "fpr" and "alert_rate" for two classes. A goal adds "objective", and costs
            add "cost", which is its negation. A custom scorer has no interval.
        """
        for name in a, b:
            if name not in self.scores:
                raise ValueError(
                    f"There is no strategy {name!r}; expected one of "
                    f"{list(self.scores)}."
                )
        results, notes = self._results, self.notes
        if results.is_cross_validated:
            notes += (
                "The intervals are about the folds' models. Other training rows could "
                "change a difference by more.",
            )
        estimates = paired_estimates(results.folds[a], results.folds[b], results.goal)
        return Difference(a, b, estimates, notes)

    def _frame_columns(self) -> dict[str, list[str] | list[float]]:
        columns: dict[str, list[str] | list[float]] = {"strategy": list(self.scores)}
        for metric in self._first:
            folds = np.array([row[metric] for row in self.scores.values()])
            columns[metric] = folds.mean(axis=1).tolist()
            columns[f"{metric}_std"] = folds.std(axis=1).tolist()
        for name in self._first_limits:
            results = [row[name] for row in self.limits.values()]
            columns[name] = [result.verdict for result in results]
            columns[f"{name}_rate"] = [result.rate for result in results]
        return columns

    def _parts(self) -> list[str | TextTable]:
        return [self._caption(), self._table(), *self.notes]

    @property
    def _first(self) -> dict[str, np.ndarray]:
        return next(iter(self.scores.values()))

    @property
    def _first_limits(self) -> dict[str, LimitResult]:
        return next(iter(self.limits.values()), {})

    def _caption(self) -> str:
        folds = next(iter(self._results.folds.values()))
        of = "macro averages" if self.pos_label is None else f"class {self.pos_label!r}"
        caption = f"Mean ± standard deviation over {len(folds)} folds, for {of}"
        if len(folds) == 1:
            noun = "held-out rows" if self._results.is_cross_validated else "rows"
            caption = f"Scores on {len(folds[0].rows.labels):,} {noun}, for {of}"
        if self._first_limits:
            return f"{caption}. Best {self.objective} within the limits first"
        if self.objective is not None:
            caption += f". Best {self.objective} first"
        if unmet := [n for n, row in self.scores.items() if np.isnan(row["f1"]).any()]:
            caption += f". Own limits out of reach for {', '.join(unmet)}"
        return caption

    def _table(self) -> TextTable:
        columns = {"Strategy": list(map(format_name, self.scores))}
        if self.objective == "cost":
            columns["Cost a row"] = [
                _mean(-row["objective"], format_amount) for row in self.scores.values()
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
        if not self._results.is_cross_validated:
            del columns[HEADINGS["fit_time"]]
        return TextTable(list(columns), list(zip(*columns.values(), strict=True)))

    def _means(self, metric: str) -> list[str]:
        return [_mean(row[metric], "{:.3f}".format) for row in self.scores.values()]


def tabulate(
    results: Iterable[FoldResult],
    pos_label: Label | None,
    goal: Goal | None,
    notes: Sequence[str],
    *,
    is_cross_validated: bool,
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
    kept = Results(dict(folds), goal, is_cross_validated)
    if goal is None:
        return Comparison(scores, pos_label, None, {}, tuple(notes), kept)
    limits = {strategy: _limit_results(goal, own) for strategy, own in folds.items()}
    ranked = sorted(folds, key=lambda name: _rank(folds[name], limits[name].values()))
    return Comparison(
        {name: scores[name] for name in ranked},
        pos_label,
        goal.objective_name,
        {name: limits[name] for name in ranked},
        tuple(notes),
        kept,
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


def _mean(folds: np.ndarray, write: Callable[[float], str]) -> str:
    if np.isnan(folds).any():
        return "-"
    return write(folds.mean()) + (f"±{write(folds.std())}" if len(folds) > 1 else "")


def _verdict(result: LimitResult) -> str:
    if np.isnan(result.rate):
        return result.verdict
    cell, met = f"{result.rate:#.3g} {result.verdict}", result.folds_met
    return f"{cell} ({met.sum()}/{len(met)} met)" if len(met) > 1 else cell
