"""TensorFlow and Keras, imported quietly. Call `start_tensorflow` before using them."""

import os

from skimbal._utils.namespace import Namespace

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN announces itself whatever the log level, and XLA does not use it.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import tensorflow as tf

__all__ = ["TENSORFLOW", "keras", "tf"]

TENSORFLOW = Namespace.from_module(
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
