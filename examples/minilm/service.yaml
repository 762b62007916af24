apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata:
  name: minilm
spec:
  model:
    uri: hf://sentence-transformers/all-MiniLM-L6-v2
    adapter:
      input:
        text: {truncate: true}   # as Sentence Transformers does
      output:
        embedding: {}
