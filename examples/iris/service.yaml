apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata:
  name: iris
spec:
  model:
    # Off the cluster, pass --model-uri examples/iris/model.onnx.
    uri: configmap://iris-model/model.onnx
    # Optional: it lets callers name the four measurements.
    signatures:
      - name: species
        method: Classify
        inputs:
          - name: measurements
            node: X
            features: [sepal_length, sepal_width, petal_length, petal_width]
