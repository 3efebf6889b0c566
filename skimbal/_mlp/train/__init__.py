"""Making a model from a table. The engine alone needs TensorFlow."""
