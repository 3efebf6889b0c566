"""From a table to the features that the networks read."""
