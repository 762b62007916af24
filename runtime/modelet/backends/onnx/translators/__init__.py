"""Builds ONNX graphs from the files of other libraries, without those libraries."""
