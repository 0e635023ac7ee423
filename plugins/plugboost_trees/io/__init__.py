"""Trees to and from model files, ONNX and other libraries."""
