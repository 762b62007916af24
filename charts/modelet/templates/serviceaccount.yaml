apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "modelet.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.labels" . | nindent 4 }}
