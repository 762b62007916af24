{{- if .Values.activator.enabled }}
{{- $name := include "modelet.activatorName" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.activatorLabels" . | nindent 4 }}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
---
{{ include "modelet.role" (list $ $name $namespace) }}
rules:
  # They say which port is whose, and where each service's ready pods are.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
{{ include "modelet.binding" (list $ $name $namespace $name) }}
{{- end }}
{{- end }}
