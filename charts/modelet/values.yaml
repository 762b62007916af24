# `make generate` writes docs/reference/chart.md from these comments.

global:
  # Where all the images come from, such as `registry.example.com/ml`. It replaces any registry that
  # a `repository` names, so a mirror is this one setting. An image with no registry is looked for as
  # `localhost/REPOSITORY`, which is how `make install` loads it, and never on Docker Hub.
  imageRegistry: ""
  # Secrets that hold the registry's credentials, each `NAME` or `{name: NAME}`. Each must exist in
  # the release's namespace, and in every namespace that holds an InferenceService.
  imagePullSecrets: []

# For the operator, the activator and model pods.
imagePullPolicy: IfNotPresent

# The namespaces whose InferenceServices are served. Each must exist, and gets a Role. Empty means
# all of them, through a ClusterRole. See docs/operations/install.md#only-some-namespaces.
watchNamespaces: []

# Adds InferenceServices to Kubernetes' roles `view`, `edit` and `admin`. From Kubernetes 1.30, only
# those who may create routes can then set `expose.gateway`. See docs/operations/tenants.md.
aggregateRoles: true

# For every service. What a service sets wins. Changing these restarts nothing: each service takes
# them with its next revision. See docs/operations/install.md#defaults-for-every-service.
defaults:
  # As a service's `spec.pod`.
  pod: {}
  # As a service's `spec.resources`.
  resources: {}
  # As a service's `spec.storage`.
  storage: {}

# Turns InferenceServices into pods. See docs/operations/operator.md.
operator:
  # One acts, and the others stand by to take over.
  replicas: 1
  # An empty `tag` means the chart's version. A `digest`, such as `sha256:9f2c...`, decides which
  # image runs.
  image:
    repository: modelet/operator
    tag: ""
    digest: ""
  # No CPU limit: throttling would only slow rollouts down.
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 512Mi
  # As in a pod. Model pods are placed by their InferenceService.
  nodeSelector: {}
  # As in a pod.
  tolerations: []
  # As in a pod.
  affinity: {}
  # As in a pod.
  priorityClassName: ""

# Holds requests for services that have scaled to zero. It runs from `runtime.images.cpu`. See
# docs/operations/autoscaling.md#scaling-to-zero.
activator:
  # Without it, services with `minReplicas: 0` keep a pod.
  enabled: true
  # While none is running, services at zero cannot be called. Two survive the loss of a node, and
  # get a disruption budget.
  replicas: 1
  # How many requests one replica holds for one service. It refuses more.
  maxHeldRequests: 1024
  # The same, for their size.
  maxHeldMiB: 64
  # The same, for the size of all services' requests together.
  maxTotalMiB: 256
  # Raise the memory limit with `maxTotalMiB`.
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 1Gi
  # As in a pod.
  nodeSelector: {}
  # As in a pod.
  tolerations: []
  # As in a pod.
  affinity: {}
  # As in a pod.
  priorityClassName: ""

# NetworkPolicies for the operator, the activator and each service's pods, as a namespace that
# denies all by default needs them. See docs/operations/security.md#network-policies.
networkPolicy:
  # Turns them on. Changing this, or the values below, restarts no model.
  enabled: false
  # Who may call models, as a policy's `from`. Each needs a `namespaceSelector` or an `ipBlock`.
  # Empty means anyone. Include your ingress controller.
  callers: []
  # The same, for who may read metrics and `/status`.
  scrapers: []
  # Where pods that download a model or have a canary may connect, as a policy's `egress`. DNS and
  # the canary are always allowed. One empty rule means anywhere.
  modelEgress: [{}]
  # The same, for the way from the operator and the activator to the API server.
  apiServerEgress: [{}]

# For a Prometheus and a Grafana that you already run. See docs/operations/monitoring.md.
metrics:
  podMonitor:
    # PodMonitors for model pods, the operator and the activator. Needs the Prometheus Operator.
    enabled: false
    # What your Prometheus's `podMonitorSelector` asks for.
    labels: {}
    # The time between scrapes, such as `15s`, and at most a minute. Empty means Prometheus's own.
    interval: ""
  prometheusRule:
    # A PrometheusRule with the alerts. Needs the Prometheus Operator.
    enabled: false
    # What your Prometheus's `ruleSelector` asks for.
    labels: {}
  dashboard:
    # A ConfigMap with the dashboard, for Grafana's sidecar.
    enabled: false
    # What the sidecar looks for.
    labels:
      grafana_dashboard: "1"
    # Such as the one that names a Grafana folder.
    annotations: {}
    # Where the sidecar looks. Empty means the release's namespace.
    namespace: ""

# What model pods run. Changing these restarts no model: each service takes them with its next
# revision.
runtime:
  images:
    # For ONNX and Python models on the CPU. Each image has the fields of `operator.image`.
    cpu:
      repository: modelet/runtime
      tag: ""
      digest: ""
    # For services that set `spec.gpu`.
    cuda:
      repository: modelet/runtime-cuda
      tag: ""
      digest: ""
    # For services with a model whose `format` is `SavedModel`.
    tensorflow:
      repository: modelet/runtime-tensorflow
      tag: ""
      digest: ""
    # For services with a table model: `format` is `ScikitLearn`, `XGBoost`, `LightGBM`,
    # `CatBoost` or `MLflow`.
    tabular:
      repository: modelet/runtime-tabular
      tag: ""
      digest: ""
  # The RuntimeClass of pods that ask for a GPU. Set it, usually to `nvidia`, where NVIDIA's
  # container runtime is not the nodes' default, as on k3s.
  gpuRuntimeClassName: ""
