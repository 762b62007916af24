{{- /*
Wakes the services that are at zero, before the operator and the activator go.

`helm template` finds nothing with lookup. What it prints may be applied whole, and these Jobs would
then stop the operator at once.
*/}}
{{- if lookup "v1" "ServiceAccount" .Release.Namespace "" }}
{{- $operator := include (print .Template.BasePath "/deployment.yaml") . | fromYaml }}
{{- $template := $operator.spec.template }}
{{- $pod := omit $template.spec "topologySpreadConstraints" "containers" }}
{{- with $pod.affinity }}
{{- /* It starts beside the operator's pods, and has their labels for the network policies. */}}
{{- $_ := set $pod "affinity" (omit . "podAntiAffinity") }}
{{- end }}
{{- $_ := set $pod "restartPolicy" "Never" }}
{{- $container := omit (first $template.spec.containers) "startupProbe" "livenessProbe" "ports" }}

{{- /*
Helm fails if a hook's pod cannot start, and shows only the Job's name. So the first Job only tries
the image. A pod's own deadline leaves out the wait for a node.
*/}}
{{- $trial := set (omit $container "args") "command" (list "true") }}
{{- $trialPod := merge (dict "containers" (list $trial) "activeDeadlineSeconds" 30) $pod }}

{{- /* Whatever becomes of the second one's program, the uninstall goes on. */}}
{{- $shell := list "sh" "-c" "timeout --kill-after=10 150 \"$@\"; exit 0" "sh" }}
{{- $_ = set $container "command" (concat $shell $container.command) }}
{{- $_ = set $container "args" (append $container.args "--uninstall-seconds=90") }}
{{- $_ = set $pod "containers" (list $container) }}

{{- $jobs := list
  (dict "name" "modelet-if-this-fails-add-no-hooks" "pod" $trialPod "retries" 0)
  (dict "name" (include "modelet.partName" (list . "uninstall")) "pod" $pod "retries" 1)
}}
{{- range $weight, $job := $jobs }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $job.name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "modelet.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: {{ $weight | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  # Only a pod that gets no node goes this far. It is within Helm's own five minutes.
  activeDeadlineSeconds: 200
  backoffLimit: {{ $job.retries }}
  template:
    {{- dict "metadata" $template.metadata "spec" $job.pod | toYaml | nindent 4 }}
{{- end }}
{{- end }}
