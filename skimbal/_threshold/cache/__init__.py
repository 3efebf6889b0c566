"""Cached fits, under a key that changes whenever the fit might.

Pickle, and so joblib's own key, knows a function or a class only by its name. Here the
user's code is read whole, with all that it refers to. Installed code is known by its
name and by the state of the installation.
"""
