{{/* A role up to its rules, from (list ROOT NAME NAMESPACE). "" means the whole cluster. */}}
{{- define "modelet.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 2 | empty | ternary "ClusterRole" "Role" }}
{{ include "modelet.roleMetadata" . }}
{{- end -}}

{{/* Gives that role to a service account, from (list ROOT NAME NAMESPACE ACCOUNT). */}}
{{- define "modelet.binding" -}}
{{- $role := index . 2 | empty | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
{{ include "modelet.roleMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role }}
  name: {{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: {{ index . 3 }}
    namespace: {{ (index . 0).Release.Namespace | quote }}
{{- end -}}

{{- define "modelet.roleMetadata" -}}
metadata:
  name: {{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "modelet.labels" (index . 0) | nindent 4 }}
{{- end -}}
