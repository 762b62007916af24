{{- if .Values.metrics.prometheusRule.enabled }}
{{- include "modelet.requireKind" (list . "PrometheusRule" "prometheusRule") }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "modelet.partName" (list . "alerts") }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.monitoringLabels" (list . .Values.metrics.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    {{- range (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
    {{- if or $.Values.activator.enabled (ne .name "modelet-activator") }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
