"""TensorFlow and Keras, imported quietly. Call `start_tensorflow` before using them."""

from skimbal._core.namespace import Namespace
from skimbal._core.process import leaving_no_trace

with leaving_no_trace():
    import keras
    import tensorflow as tf

__all__ = ["TENSORFLOW", "keras", "tf"]

TENSORFLOW = Namespace.of(
    tf.math,
    cast=tf.cast,
    concatenate=tf.concat,
    constant=float,
    isnan=tf.math.is_nan,
    logsumexp=tf.reduce_logsumexp,
    matmul=tf.matmul,
    relu=tf.nn.relu,
    reshape=tf.reshape,
    searchsorted=tf.searchsorted,
    sum=tf.reduce_sum,
    take=tf.gather,
    transpose=tf.transpose,
    where=tf.where,
)
