global:
  # Where all the images come from, such as registry.example.com/ml. It replaces any registry
  # that a repository below names, so a mirror is this one setting.
  #
  # Modelet publishes no images. One with no registry is looked for as localhost/REPOSITORY, which
  # is the name `make install` loads it under, and never on Docker Hub.
  imageRegistry: ""
  # Names of Secrets that hold the registry's credentials. Each must exist in the release's
  # namespace, and in every namespace that holds an InferenceService.
  imagePullSecrets: []

# For the operator and for model pods.
imagePullPolicy: IfNotPresent

# The namespaces whose InferenceServices are served. Each must exist, and gets a Role. Empty means
# all of them, through a ClusterRole.
watchNamespaces: []

# For every service, with the fields of the same names in its spec. What a service sets wins.
# Changing these restarts nothing. Each service takes them with its next revision.
defaults:
  pod: {}
  resources: {}
  storage: {}

operator:
  # One acts, and the others stand by to take over.
  replicas: 1
  image:
    repository: modelet/operator
    # Empty means the chart's appVersion.
    tag: ""
    # Such as sha256:9f2c... When set, it decides which image runs.
    digest: ""
  # No CPU limit: throttling would only slow rollouts down.
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 512Mi
  # Where the operator runs. Model pods are placed by their InferenceService.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Holds requests for services that have scaled to zero. It runs from runtime.images.cpu.
activator:
  # Without it, services with minReplicas 0 keep a pod.
  enabled: true
  # While none is running, services at zero cannot be called. Two survive the loss of a node.
  replicas: 1
  # What one replica holds for one service, and for all together. It refuses what is beyond that.
  maxHeldRequests: 1024
  maxHeldMiB: 64
  maxTotalMiB: 256
  # Raise the memory limit with maxTotalMiB.
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 1Gi
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# NetworkPolicies for the operator, the activator and each service's pods, as a namespace that
# denies all by default needs them. Changing these restarts no model.
networkPolicy:
  enabled: false
  # Who may call models, as a policy's `from`. Each needs a namespaceSelector or an ipBlock. Empty
  # means anyone. Include your ingress controller.
  callers: []
  # The same, for who may read metrics and /status.
  scrapers: []
  # Where pods that download a model or have a canary may connect, as a policy's `egress`. DNS and
  # the canary are always allowed. One empty rule means anywhere.
  modelEgress: [{}]
  # The same, for the way from the operator and the activator to the API server.
  apiServerEgress: [{}]

# Changing these restarts no model. Each service takes them with its next revision.
runtime:
  images:
    cpu:
      repository: modelet/runtime
      tag: ""
      digest: ""
    # For services that set spec.gpu.
    cuda:
      repository: modelet/runtime-cuda
      tag: ""
      digest: ""
    # For services with a model whose format is SavedModel.
    tensorflow:
      repository: modelet/runtime-tensorflow
      tag: ""
      digest: ""
  # The RuntimeClass of pods that ask for a GPU. Set it, usually to nvidia, where NVIDIA's
  # container runtime is not the nodes' default, as on k3s.
  gpuRuntimeClassName: ""
