apiVersion: v1
kind: Secret
metadata:
  name: minio
  annotations:
    serving.kserve.io/s3-endpoint: minio.storage:9000
    serving.kserve.io/s3-usehttps: "0"
    serving.kserve.io/s3-region: eu-west-1
    serving.kserve.io/s3-useanoncredential: "false"
    serving.kserve.io/s3-verifyssl: "0"
stringData:
  AWS_ACCESS_KEY_ID: hidden-id
  AWS_SECRET_ACCESS_KEY: hidden-key
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: models
secrets:
  - name: minio
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: ranker
  namespace: search
  labels:
    team: relevance
  annotations:
    serving.kserve.io/deploymentMode: Knative
spec:
  predictor:
    serviceAccountName: models
    minReplicas: 2
    maxReplicas: 8
    timeout: 60
    batcher:
      maxBatchSize: 32
      maxLatency: 500
    model:
      modelFormat:
        name: onnx
      protocolVersion: v2
      storageUri: s3://models/ranker
      resources:
        requests:
          cpu: 0.5
        limits:
          memory: 4Gi
          nvidia.com/gpu: "1"
