{{- /* With no watchNamespaces, the one pass for "" makes a role for the whole cluster. */}}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $name := include "modelet.fullname" $ }}
---
{{ include "modelet.role" (list $ $name $namespace) }}
rules:
  # list and watch notice a change; get reads the present spec before each step.
  - apiGroups: [serving.modelet.dev]
    resources: [inferenceservices]
    verbs: [get, list, watch]
  # The status is replaced whole. The spec is never written.
  - apiGroups: [serving.modelet.dev]
    resources: [inferenceservices/status]
    verbs: [update]
  # The children. list and watch find them by label; get checks who owns a name before it is used;
  # create and patch are server-side apply; delete removes old revisions and a renamed Service.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  # As above. get also tells whether a ConfigMap that a pod waits for exists.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  # A service with two or more replicas has a disruption budget.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  # A service that may scale to zero has a second EndpointSlice, which leads to the activator.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, patch, delete]
  # spec.expose makes Ingresses or routes, and networkPolicy.enabled a policy for each service.
  # They are watched even when unused, so that earlier ones are found and removed.
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes]
    verbs: [get, list, watch, create, patch, delete]
  # A Gateway's listeners give the scheme and port of status.url.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list, watch]
  # Readiness decides each step of a rollout, and termination messages say why a model failed.
  # patch sets spec.labels, and an annotation that makes the kubelet pass on a canary's new share.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  # Where a pod's admin port is out of reach, a container reads its contract from the inside.
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
  # A pod gets no built-in request where a LimitRange has a default.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  {{- if not $namespace }}
  # Says which GPUs the cluster has, when no node fits a pod.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # Says whether an Ingress has a class, and whether its controller is known to pass gRPC on.
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  {{- end }}
  # Transitions, for `kubectl describe`.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "modelet.binding" (list $ $name $namespace $name) }}
{{- end }}
