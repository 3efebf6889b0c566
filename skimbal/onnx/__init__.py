"""Export to ONNX. Importing this also teaches skl2onnx about skimbal's estimators."""

from importlib.util import find_spec

if not (find_spec("onnx") and find_spec("skl2onnx")):
    raise ImportError(
        "skimbal.onnx needs onnx and skl2onnx. Install skimbal with its 'onnx' extra."
    )

from skimbal.onnx._converters import register_converters
from skimbal.onnx._export import to_onnx

__all__ = ["to_onnx"]

register_converters()
