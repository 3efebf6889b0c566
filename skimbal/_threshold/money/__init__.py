"""Costs that differ by row: reading them, and deciding by expected saving."""
