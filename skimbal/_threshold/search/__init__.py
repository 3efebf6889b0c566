"""The search among rules: objectives, limits and guarantees."""
