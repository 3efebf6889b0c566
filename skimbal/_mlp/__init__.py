"""Ensembles of multilayer perceptrons for rare classes. Start at `fit.fit`."""
