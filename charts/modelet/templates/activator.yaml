{{- if .Values.activator.enabled }}
{{- $name := include "modelet.activatorName" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.activatorLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.activator.replicas }}
  # Services at zero have no other way in.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "modelet.activatorSelectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "modelet.activatorLabels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # The longest activationTimeoutSeconds. It exits as soon as it holds no request.
      terminationGracePeriodSeconds: 3630
      {{- include "modelet.podSettings" (list . .Values.activator "modelet.activatorSelectorLabels") | nindent 6 }}
      containers:
        - name: activator
          image: {{ include "modelet.image" (list . .Values.runtime.images.cpu) | quote }}
          command: [modelet, activator]
          args:
            - "--host=::"
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
            - --max-held-requests={{ int .Values.activator.maxHeldRequests }}
            - --max-held-mib={{ int .Values.activator.maxHeldMiB }}
            - --max-total-mib={{ int .Values.activator.maxTotalMiB }}
          ports:
            - name: admin
              containerPort: 9090
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 20
            timeoutSeconds: 5
          {{- include "modelet.containerSettings" (list . .Values.activator) | nindent 10 }}
{{- if gt (int .Values.activator.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.activatorLabels" . | nindent 4 }}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "modelet.activatorSelectorLabels" . | nindent 6 }}
{{- end }}
{{- end }}
