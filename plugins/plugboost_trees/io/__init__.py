"""Trees in model files and in ONNX graphs."""
