{{/* What the operator's and the activator's pods share, from (list ROOT VALUES SELECTOR). */}}
{{- define "modelet.podSettings" -}}
{{- $root := index . 0 -}}
{{- $values := index . 1 -}}
enableServiceLinks: false
# No runAsUser: the image names one, and OpenShift insists on choosing its own.
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- with $root.Values.global.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ include "modelet.pullSecretName" . | quote }}
  {{- end }}
{{- end }}
{{- if gt (int $values.replicas) 1 }}
# Replicas on one node would be lost together.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include (index . 2) $root | nindent 8 }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The same for their containers, from (list ROOT VALUES). */}}
{{- define "modelet.containerSettings" -}}
imagePullPolicy: {{ (index . 0).Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- with (index . 1).resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
