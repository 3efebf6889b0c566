"""Columns that are derived from a table's own, and then encoded as numbers are."""
