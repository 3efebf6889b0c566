"""Saving fitted estimators, and all the code that only older saved models need."""
