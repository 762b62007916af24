{{- if .Values.metrics.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "modelet.partName" (list . "dashboard") }}
  namespace: {{ .Values.metrics.dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "modelet.monitoringLabels" (list . .Values.metrics.dashboard.labels) | nindent 4 }}
  {{- with .Values.metrics.dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  modelet.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
