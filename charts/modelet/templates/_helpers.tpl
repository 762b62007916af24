{{/* The name of the operator's Deployment, service account and roles. */}}
{{- define "modelet.fullname" -}}
{{- $release := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- printf "%s-operator" ($release | trunc 54 | trimSuffix "-") -}}
{{- end -}}

{{/* A Deployment's selector cannot change, so nothing here may vary between versions. */}}
{{- define "modelet.selectorLabels" -}}
app.kubernetes.io/name: modelet-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "modelet.labels" -}}
{{ include "modelet.selectorLabels" . }}
{{ include "modelet.releaseLabels" . }}
{{- end -}}

{{/* The name of another of the release's objects, from (list ROOT PART). */}}
{{- define "modelet.partName" -}}
{{- include "modelet.fullname" (index . 0) | trimSuffix "-operator" | trunc 53 | trimSuffix "-" -}}-{{ index . 1 }}
{{- end -}}

{{- define "modelet.activatorName" -}}
{{- include "modelet.partName" (list . "activator") -}}
{{- end -}}

{{- define "modelet.activatorSelectorLabels" -}}
app.kubernetes.io/name: modelet-activator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "modelet.activatorLabels" -}}
{{ include "modelet.activatorSelectorLabels" . }}
{{ include "modelet.releaseLabels" . }}
{{- end -}}

{{- define "modelet.releaseLabels" -}}
app.kubernetes.io/part-of: modelet
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/*
An image's full reference, from (list ROOT IMAGE). It always names a registry: without one it
would mean Docker Hub, where these names are not ours.
*/}}
{{- define "modelet.image" -}}
{{- $root := index . 0 -}}
{{- $image := index . 1 -}}
{{- $ownRegistry := regexFind "^(localhost|[^/]*[.:][^/]*)/" $image.repository -}}
{{- $registry := coalesce $root.Values.global.imageRegistry $ownRegistry "localhost" | trimSuffix "/" -}}
{{- $tag := default $root.Chart.AppVersion $image.tag -}}
{{- printf "%s/%s:%s" $registry (trimPrefix $ownRegistry $image.repository) $tag -}}
{{- with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* The name in an entry of global.imagePullSecrets: NAME, or {name: NAME}. */}}
{{- define "modelet.pullSecretName" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ .name }}{{ end -}}
{{- end -}}

{{/* `helm upgrade --reuse-values` from a release before this image brings no value for it. */}}
{{- define "modelet.tabularImage" -}}
{{- $image := .Values.runtime.images.tabular | default (dict "repository" "modelet/runtime-tabular") -}}
{{- include "modelet.image" (list . $image) -}}
{{- end -}}
