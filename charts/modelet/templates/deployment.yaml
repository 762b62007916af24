apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "modelet.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelet.labels" . | nindent 4 }}
spec:
  # The operator elects no leader, so two must never run at once. Models serve without it.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "modelet.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "modelet.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "modelet.fullname" . }}
      enableServiceLinks: false
      # No runAsUser: the image names one, and OpenShift insists on choosing its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      {{- with .Values.global.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ include "modelet.pullSecretName" . | quote }}
        {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "modelet.image" (list . .Values.operator.image) | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [modelet-operator, run]
          args:
            - --cpu-image={{ include "modelet.image" (list . .Values.runtime.images.cpu) }}
            - --cuda-image={{ include "modelet.image" (list . .Values.runtime.images.cuda) }}
            - --tensorflow-image={{ include "modelet.image" (list . .Values.runtime.images.tensorflow) }}
            - --image-pull-policy={{ .Values.imagePullPolicy }}
            {{- range .Values.global.imagePullSecrets }}
            - --image-pull-secret={{ include "modelet.pullSecretName" . }}
            {{- end }}
            {{- with .Values.runtime.gpuRuntimeClassName }}
            - --gpu-runtime-class={{ . }}
            {{- end }}
            - --health-host=0.0.0.0
            - --health-port=8080
          ports:
            - name: health
              containerPort: 8080
          # Passing this also makes the pod ready, which is what `helm install --wait` waits for.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- with .Values.operator.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.operator.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
