"""Deeplearning4j's model server and Analytics Zoo's JTensors: tensors by position."""

SERVING_PATH = "/v1/serving"
