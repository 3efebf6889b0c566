"""TensorFlow and Keras, imported quietly. Call `start_tensorflow` before using them."""

from skimbal._core.process import leaving_no_trace

with leaving_no_trace():
    import keras
    import tensorflow as tf

__all__ = ["keras", "tf"]
