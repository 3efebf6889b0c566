"""Measuring a rule on labelled rows, and putting the results into words."""
