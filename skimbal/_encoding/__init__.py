"""From a table to the features that the networks read. Start at `fit.fit_encoder`."""
