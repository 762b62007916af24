{{- /* Those of model pods are the operator's to make, as each is in its service's namespace. */}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "modelet.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "modelet.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 8080}]
      {{- with .Values.networkPolicy.scrapers }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    {{- include "modelet.egress" (list . (list 9090)) | nindent 4 }}
    {{- if .Values.activator.enabled }}
    - to: [{{ include "modelet.peer" (list . "modelet.activatorSelectorLabels") }}]
      ports: [{protocol: TCP, port: 9090}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "modelet.activatorName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.activatorLabels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "modelet.activatorSelectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Each service that may sleep has two of these.
    - ports: [{protocol: TCP, port: 10000, endPort: 29999}]
      {{- with .Values.networkPolicy.callers }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{protocol: TCP, port: 9090}]
      {{- with (include "modelet.policySettings" . | fromJson).readers }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    {{- include "modelet.egress" (list . (list 8080 8081)) | nindent 4 }}
    {{- end }}
{{- end }}
