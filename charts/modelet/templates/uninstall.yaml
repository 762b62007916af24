{{- /*
Wakes the services that are at zero, before the operator and the activator go.

`helm template` finds nothing with lookup. What it prints may be applied whole, and this Job would
then stop the operator at once.
*/}}
{{- if lookup "v1" "ServiceAccount" .Release.Namespace "" }}
{{- $operator := include (print .Template.BasePath "/deployment.yaml") . | fromYaml }}
{{- $template := $operator.spec.template }}
{{- $pod := omit $template.spec "topologySpreadConstraints" }}
{{- with $pod.affinity }}
{{- /* It starts beside the operator's pods, and has their labels for the network policies. */}}
{{- $_ := set $pod "affinity" (omit . "podAntiAffinity") }}
{{- end }}
{{- $container := omit (first $pod.containers) "startupProbe" "livenessProbe" "ports" }}
{{- /* Whatever becomes of it, the uninstall goes on. */}}
{{- $shell := list "sh" "-c" "timeout --kill-after=10 150 \"$@\"; exit 0" "sh" }}
{{- $_ := set $container "command" (concat $shell $container.command) }}
{{- $_ = set $container "args" (append $container.args "--uninstall-seconds=90") }}
{{- $_ = set $pod "containers" (list $container) }}
{{- $_ = set $pod "restartPolicy" "Never" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "modelet.partName" (list . "uninstall") }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  # Only a pod that cannot start gets this far. It is within Helm's own five minutes.
  activeDeadlineSeconds: 200
  backoffLimit: 1
  template:
    {{- dict "metadata" $template.metadata "spec" $pod | toYaml | nindent 4 }}
{{- end }}
