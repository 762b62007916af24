apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata:
  name: flowers
spec:
  models:
    - {name: scaler, uri: scaler.skops, format: ScikitLearn}
    - {name: forest, uri: forest.skops, format: ScikitLearn}
  pipelines:
    - name: species
      steps:
        - name: features
          model: scaler
          signature: transform
          inputs: [{name: X, from: request.X}]
        - name: forest
          model: forest
          signature: predict_proba
          inputs: [{name: X, from: features.transform}]
      outputs: [{name: scores, from: forest.predict_proba}]
      checks:
        - name: setosa
          request: {examples: [{X: [5.1, 3.5, 1.4, 0.2]}]}
          expect: {topLabels: [setosa]}
