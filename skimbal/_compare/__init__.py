"""Strategies for a rare class, side by side on the same folds.

Start at `compare`, in `run`. Each module imports only from those below it:

- `comparison`: the result, which ranks the strategies and prints as a table.
- `difference`: one strategy's metrics minus another's, with paired intervals.
- `evaluation`: one strategy on one split, both untuned and tuned.
- `metrics`: the metrics of one fold's scores and predictions.
- `strategies`, `frozen`: the default strategies, and those that are already fitted.
"""
