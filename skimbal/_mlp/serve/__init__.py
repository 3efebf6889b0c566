"""Using a model: fast scoring and exports."""
