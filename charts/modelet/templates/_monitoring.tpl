{{/* Stops the render if the cluster lacks a kind, from (list ROOT KIND VALUE). */}}
{{- define "modelet.requireKind" -}}
{{- $kind := printf "monitoring.coreos.com/v1/%s" (index . 1) -}}
{{- if not ((index . 0).Capabilities.APIVersions.Has $kind) -}}
{{- fail (printf "metrics.%s.enabled needs the Prometheus Operator's %s CRD, which this cluster lacks. Install that first, or leave the value false. With `helm template`, add --api-versions=%s." (index . 2) (index . 1) $kind) -}}
{{- end -}}
{{- end -}}

{{/* Our labels under the user's, from (list ROOT LABELS). */}}
{{- define "modelet.monitoringLabels" -}}
{{- merge (deepCopy (index . 1)) (include "modelet.labels" (index . 0) | fromYaml) | toYaml -}}
{{- end -}}

{{/* A PodMonitor up to its spec, from (list ROOT PART). */}}
{{- define "modelet.podMonitor" -}}
{{- $root := index . 0 -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "modelet.partName" . }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "modelet.monitoringLabels" (list $root $root.Values.metrics.podMonitor.labels) | nindent 4 }}
{{- end -}}

{{/* What each endpoint starts with, from (list ROOT PART). More relabelings may follow. */}}
{{- define "modelet.endpoint" -}}
{{- with (index . 0).Values.metrics.podMonitor.interval -}}
interval: {{ . }}
{{ end -}}
relabelings:
  # The alerts and the dashboard are plain files, so this cannot follow the release's name.
  - {action: replace, targetLabel: job, replacement: "modelet-{{ index . 1 }}"}
{{- end -}}
