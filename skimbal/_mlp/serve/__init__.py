"""Using a model: fast scoring, explanations and the export to Keras."""
