"""Tuning a classifier's decision rule, so that it meets a goal on new data.

Start at `ThresholdTuner.fit`, which takes these steps:

1. `goal` checks the options: one of the `objectives`, any `limits` and any `costs`.
2. `cross_validation` trains the classifier and gives out-of-fold `scores`. It relies
   on `routing` for metadata, and on the `cache`.
3. `tuning` finds the rule: by a `search` along the `curve`, after a `calibration` if
   costs are example-dependent, or by offsets if the task is `multiclass`.
4. `model` holds the result, which predicts and can be tuned again.

`tune_threshold` is steps 1 and 3 alone. The rest serve a fitted tuner:

- `report` scores rows, takes their `metrics`, overall and by `segments`, and has
  `summary` put them in words. The intervals come from `evaluation` and `ranking`, and
  allow for groups by their `design_effect`, as the limits do.
- `reasons` turns the classifier's explanations towards the flagged class.
- `recalibration` moves the classifier's probabilities and the rule to a new base rate.
"""
