apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata:
  name: resnet
spec:
  model:
    uri: hf://microsoft/resnet-50
    adapter:
      input:
        image: {}   # the size, crop and means are in preprocessor_config.json
      output:
        classification: {topK: 5}
