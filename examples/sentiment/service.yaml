apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata:
  name: sentiment
spec:
  model:
    uri: hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english
    adapter:
      input:
        text: {}             # the tokenizer and its limit are in the repository
      output:
        classification: {}   # the labels are in config.json
