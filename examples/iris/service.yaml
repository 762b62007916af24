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
    # Optional: a model must get these flowers right to serve. The page offers them as examples.
    checks:
      - name: setosa
        signature: species
        request:
          examples: [{sepal_length: 5.1, sepal_width: 3.5, petal_length: 1.4, petal_width: 0.2}]
        expect: {topLabels: [setosa]}
      - name: versicolor
        signature: species
        request:
          examples: [{sepal_length: 6.4, sepal_width: 3.2, petal_length: 4.5, petal_width: 1.5}]
        expect: {topLabels: [versicolor]}
      - name: virginica
        signature: species
        request:
          examples: [{sepal_length: 6.3, sepal_width: 2.9, petal_length: 5.6, petal_width: 1.8}]
        expect: {topLabels: [virginica]}
