{{- if .Values.metrics.podMonitor.enabled }}
{{- include "modelet.requireKind" (list . "PodMonitor" "podMonitor") }}
{{ include "modelet.podMonitor" (list . "models") }}
spec:
  namespaceSelector:
    {{- with .Values.watchNamespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchExpressions: [{key: serving.modelet.dev/name, operator: Exists}]
  podMetricsEndpoints:
    # No honorLabels: a service may run any image, and must not pass for another.
    - port: admin
      {{- include "modelet.endpoint" (list . "models") | nindent 6 }}
        # A pod listens only once its model is loaded, and would count as down until then.
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_ready], regex: "true"}
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_serving_modelet_dev_name]
          targetLabel: service
        - {action: replace, targetLabel: role, replacement: stable}
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_serving_modelet_dev_traffic]
          regex: (canary)
          targetLabel: role
---
{{ include "modelet.podMonitor" (list . "operator") }}
spec:
  selector:
    matchLabels:
      {{- include "modelet.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: health
      {{- include "modelet.endpoint" (list . "operator") | nindent 6 }}
{{- if .Values.activator.enabled }}
---
{{ include "modelet.podMonitor" (list . "activator") }}
spec:
  selector:
    matchLabels:
      {{- include "modelet.activatorSelectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: admin
      # Its series name the namespace of the service that they are about, which must beat its own.
      honorLabels: true
      {{- include "modelet.endpoint" (list . "activator") | nindent 6 }}
{{- end }}
{{- end }}
