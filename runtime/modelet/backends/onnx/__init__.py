"""ONNX models, on onnxruntime."""
