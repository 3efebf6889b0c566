"""Tuning a classifier's decision rule, so that it meets a goal on new data.

Start at `ThresholdTuner.fit`, which takes these steps:

1. `goal` checks the options: one of the `objectives`, any `limits` and any `costs`.
2. `cross_validation` trains the classifier and gives out-of-fold `scores`. It relies
   on `routing` for metadata, and on the `cache`.
3. `tuning` finds the rule: by a `search` along the `curve`, after a `calibration` if
   costs are example-dependent, or by offsets if the task is `multiclass`.
4. `model` holds the result, which predicts and can be tuned again.

`report` scores rows and takes their `metrics`, overall and by `segments`. Those and
their intervals come from `evaluation` and `ranking`, and `summary` puts them in words.
`tune_threshold` is steps 1 and 3 alone.
"""
