{{/* Pods of this release as a policy's peer, in JSON, from (list ROOT SELECTOR). */}}
{{- define "modelet.peer" -}}
{{- $root := index . 0 -}}
{{- $namespace := dict "matchLabels" (dict "kubernetes.io/metadata.name" $root.Release.Namespace) -}}
{{- $pods := dict "matchLabels" (include (index . 1) $root | fromYaml) -}}
{{- dict "namespaceSelector" $namespace "podSelector" $pods | toJson -}}
{{- end -}}

{{/* The operator's --network-policy. No peers means anyone, so ours are added only to others. */}}
{{- define "modelet.policySettings" -}}
{{- $callers := .Values.networkPolicy.callers -}}
{{- if and $callers .Values.activator.enabled -}}
{{- $callers = append $callers (include "modelet.peer" (list . "modelet.activatorSelectorLabels") | fromJson) -}}
{{- end -}}
{{- $readers := .Values.networkPolicy.scrapers -}}
{{- if $readers -}}
{{- $readers = append $readers (include "modelet.peer" (list . "modelet.selectorLabels") | fromJson) -}}
{{- end -}}
{{- dict "callers" $callers "readers" $readers "egress" .Values.networkPolicy.modelEgress | toJson -}}
{{- end -}}

{{/* The egress rules that the operator and the activator share, from (list ROOT MODEL_PORTS). */}}
{{- define "modelet.egress" -}}
{{- $root := index . 0 -}}
# Some clusters give pods the API server's name, and not its address.
- ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
{{ toYaml $root.Values.networkPolicy.apiServerEgress }}
- to:
    - podSelector:
        matchExpressions: [{key: serving.modelet.dev/name, operator: Exists}]
      {{- with $root.Values.watchNamespaces }}
      namespaceSelector:
        matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
      {{- else }}
      namespaceSelector: {}
      {{- end }}
  ports:
    {{- range index . 1 }}
    - {protocol: TCP, port: {{ . }}}
    {{- end }}
{{- end -}}
