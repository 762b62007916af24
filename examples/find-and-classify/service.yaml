apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata:
  name: pages
spec:
  models:
    - name: finder
      uri: finder
      adapter:
        python: {entrypoint: "adapter:FindAndClassify"}
    - name: digits
      uri: digits.onnx
