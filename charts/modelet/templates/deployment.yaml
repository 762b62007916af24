apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "modelet.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.labels" . | nindent 4 }}
spec:
  # One holds the Lease and acts, and the others stand by. Models serve without any of them.
  replicas: {{ .Values.operator.replicas }}
  strategy:
    {{- if gt (int .Values.operator.replicas) 1 }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # Once `helm upgrade --wait` returns, no change is given the old images or defaults.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "modelet.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "modelet.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "modelet.fullname" . }}
      {{- include "modelet.podSettings" (list . .Values.operator "modelet.selectorLabels") | nindent 6 }}
      containers:
        - name: operator
          image: {{ include "modelet.image" (list . .Values.operator.image) | quote }}
          command: [modelet-operator, run]
          args:
            - --cpu-image={{ include "modelet.image" (list . .Values.runtime.images.cpu) }}
            - --cuda-image={{ include "modelet.image" (list . .Values.runtime.images.cuda) }}
            - --tensorflow-image={{ include "modelet.image" (list . .Values.runtime.images.tensorflow) }}
            - --tabular-image={{ include "modelet.tabularImage" . }}
            - --image-pull-policy={{ .Values.imagePullPolicy }}
            {{- range .Values.global.imagePullSecrets }}
            - --image-pull-secret={{ include "modelet.pullSecretName" . }}
            {{- end }}
            {{- with .Values.runtime.gpuRuntimeClassName }}
            - --gpu-runtime-class={{ . }}
            {{- end }}
            {{- /* The kubelet would expand $(NAME) in an argument. */}}
            - {{ printf "--defaults=%s" (toJson .Values.defaults | replace "$" "\\u0024") | quote }}
            {{- if .Values.networkPolicy.enabled }}
            - {{ printf "--network-policy=%s" (include "modelet.policySettings" .) | quote }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
            - --lease-namespace={{ .Release.Namespace }}
            - --lease-name={{ include "modelet.fullname" . }}
            {{- if .Values.activator.enabled }}
            - --activator-selector=app.kubernetes.io/name=modelet-activator,app.kubernetes.io/instance={{ .Release.Name }}
            {{- end }}
            # A restarted container is the same holder, and need not wait for its own term to end.
            - --identity=$(POD_NAME)_$(POD_UID)
            # Every address, as the kubelet probes the pod's in the cluster's own IP family.
            - --health-host=
            - --health-port=8080
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_UID
              valueFrom:
                fieldRef: {fieldPath: metadata.uid}
          ports:
            - name: health
              containerPort: 8080
          # Passing this also makes the pod ready, which is what `helm install --wait` waits for.
          startupProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
          {{- include "modelet.containerSettings" (list . .Values.operator) | nindent 10 }}
