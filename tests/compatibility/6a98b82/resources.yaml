# Between them, these set every field of the spec.
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: plain}
spec:
  model: {uri: "pvc://models/half.onnx"}
---
# Empty sections, nulls and written defaults each enter the hash in their own way.
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata:
  name: empty-sections
  annotations: {serving.modelet.dev/refresh: "1"}
spec:
  model:
    uri: configmap://models/half.onnx
    file: null
    inference: {mode: Batched, timeoutSeconds: 30.0}
  gpu: {}
  limits: {}
  pod: {}
  runtime: null
---
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: graphs}
spec:
  models:
    - name: tempered
      uri: pvc://models/tempered
      file: model.onnx
      format: ONNX
      orderedInputNodes: [x, t]
      orderedOutputNodes: [total, scaled]
      signatures:
        - name: kind
          method: Classify
          inputs:
            - {name: size, node: x, features: [width, height], nullAs: 0}
            - {name: t, default: 2.0}
          outputs: [{name: scores, node: scaled}]
          classLabelsFile: labels.txt
        - name: listed
          method: Classify
          outputs: [{name: scores, node: scaled}]
          classLabels: [été, 冬]
        - {name: total, method: Regress, outputs: [{name: outputs, node: total}]}
      checks:
        - name: wide
          method: Classify
          signature: kind
          request: {examples: [{width: 4, height: 2}]}
          expect: {topLabels: [cat]}
      inference: {mode: InPlace, loadBalance: RoundRobin, workers: 2, threadsPerWorker: 1}
    - name: dense
      uri: pvc://models/dense/model.onnx
      checks:
        - name: weighs
          request: {instances: [[1, 2]]}
          expect: {response: {predictions: [[21]]}, tolerance: {absolute: 1.0e-7, relative: 0.5}}
      inference: {merging: Always, maxBatchSize: 8, maxQueueSize: 64, timeoutSeconds: 2.5}
    - {name: packed, uri: "pvc://models/dense.tar.gz"}
    - name: numbered
      uri: pvc://models/versions
      versions: {latest: 2, labels: {stable: 1}}
    - name: polled
      uri: pvc://models/versions
      versions: {all: true, pollSeconds: 60}
    - name: chosen
      uri: pvc://models/versions
      versions: {specific: [2]}
  tensorflowServing: {checkMethodName: true, tensorEncoding: Content, cors: true}
  limits:
    maxBodyMiB: 8
    maxHeaderKiB: 16
    maxJsonDepth: 50
    maxImagePixels: 1000000
    maxQueueMiB: 32
    maxConnections: 100
    maxTransferSeconds: 60
    maxArchiveMiB: 10
    maxArchiveEntries: 10
---
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: adapters}
spec:
  models:
    - name: sentiment
      uri: pvc://models/sentiment
      adapter:
        input: {text: {maxTokens: 8, truncate: false, tokenizerFile: tokenizer.json}}
        output: {classification: {activation: Softmax, topK: 1, labels: [long, short]}}
    - name: embedding
      uri: pvc://models/embedding
      adapter:
        input: {text: {}}
        output: {embedding: {pooling: Mean, normalize: true, node: last_hidden_state}}
    # Its labels are too many to list in a contract.
    - name: pictures
      uri: pvc://models/pictures/model.onnx
      adapter:
        input:
          image:
            size: {height: 4, width: 4}
            resize: Letterbox
            padValue: 114
            interpolation: Bilinear
            scale: 0.00392156862745098
            mean: [0, 0.5, 1]
            std: [1]
            layout: NCHW
            channelOrder: BGR
        output: {classification: {activation: Sigmoid, labelsFile: labels.txt, node: logits}}
    - name: python
      uri: pvc://models/python/model.onnx
      adapter: {python: {entrypoint: "adapter:Next"}}
---
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: saved}
spec:
  model: {uri: "pvc://models/saved", format: SavedModel}
---
# Its contract is too large to record, but for a fingerprint.
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: wide}
spec:
  models:
    - {name: wide, uri: "pvc://models/wide.onnx"}
    - name: embedding
      uri: pvc://models/embedding
      adapter: {input: {text: {}}, output: {embedding: {}}}
---
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: downloads}
spec:
  models:
    - {name: web, uri: "http://files.invalid/dense/model.onnx"}
    - {name: archive, uri: "http://files.invalid/dense.tar.gz"}
    - {name: hub, uri: "hf://team/half"}
    - {name: registry, uri: "oci://registry.invalid/team/half:v1"}
---
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: cluster}
spec:
  model:
    name: iris
    uri: s3://models/iris/1
    digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    checksFile: checks.yaml
    adapter:
      input: {python: {entrypoint: "sides:Read"}}
      output: {python: {entrypoint: "sides:Write"}}
    inference: {allowTF32: true}
  canary:
    percent: 10
    model:
      uri: gs://models/iris/2
      adapter: {input: {image: {resize: CenterCrop, shortestEdge: 256}}}
  storage:
    secretName: store
    caBundle: {configMapName: authorities, key: bundle.pem}
  gpu:
    count: 2
    products: [L4, A100]
    minMemory: 16Gi
    resourceName: nvidia.com/gpu
    allowCpuFallback: true
  autoscaling:
    minReplicas: 0
    maxReplicas: 4
    targetConcurrency: 1.5
    targetCPUUtilization: 80
    scaleDownSeconds: 60
    idleSeconds: 600
    activationTimeoutSeconds: 90
  rollout: {strategy: ReplaceFirst, checkContract: true, acceptBreakingRevision: 0123abcd}
  service:
    name: flowers
    type: LoadBalancer
    annotations: {example.com/internal: "true"}
    httpPort: 8501
    grpcPort: 8500
  expose:
    host: iris.example.com
    grpc: true
    grpcHost: grpc.example.com
    port: 8443
    annotations: {example.com/timeout: "60"}
    ingress:
      className: edge
      tls: true
      tlsSecretName: edge
      grpcAnnotations: {example.com/protocol: GRPC}
  auth: {bearerTokens: {secretName: tokens}}
  runtime: {image: "registry.example.com/runtime:1"}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {cpu: 2, memory: 2Gi}
  pod:
    labels: {team: botany}
    annotations: {example.com/note: Schwertlilie für alle}
    env: [{name: MODELET_LOG_LEVEL, value: debug}]
    volumes: [{name: scratch, emptyDir: {}}]
    volumeMounts: [{name: scratch, mountPath: /scratch}]
    nodeSelector: {pool: gpu}
    tolerations: [{key: dedicated, operator: Exists}]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
    serviceAccountName: models
    securityContext: {fsGroup: 1000}
    imagePullSecrets: [{name: registry}]
    priorityClassName: high
    runtimeClassName: nvidia
---
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: tls}
spec:
  model:
    uri: hf://team/embedder:v2
    adapter: {input: {text: {}}}
  replicas: 3
  tls: {secretName: certificate}
---
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: gateway}
spec:
  model: {uri: "az://models/iris"}
  expose:
    host: iris.example.com
    gateway: {name: edge, namespace: infra, sectionName: https}
