apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: asleep, namespace: compatibility, uid: c8aaea5a-a006-47f8-8ec8-16e63ba01227, generation: 1}
spec:
  autoscaling: {maxReplicas: 1, minReplicas: 0}
  model: {uri: 'https://models.invalid/iris.onnx'}
  replicas: 1
status:
  autoscaling: {lastScaleTime: '2026-12-31T06:15:23Z', message: From 1 to 0. No request came for 300 s., reason: ScaledToZero, replicas: 0}
  conditions:
  - {lastTransitionTime: '2026-12-31T06:15:23Z', message: Revision c8f00800 starts with the next request., observedGeneration: 1, reason: ScaledToZero, status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-31T06:15:33Z', message: 'No activator is listening for this service. Look at the activator''s pods, beside the operator''s, and let the operator reach their port 9090.',
    observedGeneration: 1, reason: NoActivator, status: 'False', type: Available}
  - {lastTransitionTime: '2026-12-31T06:15:23Z', message: '', observedGeneration: 1, reason: ScaledToZero, status: 'False', type: Stalled}
  - {lastTransitionTime: '2026-12-31T06:15:23Z', message: 0 of 0 replicas ready., observedGeneration: 1, reason: AllReplicasReady, status: 'True', type: Scaled}
  - {lastTransitionTime: '2026-12-31T06:15:23Z', message: The pods have the operator's present image and defaults., observedGeneration: 1, reason: Current, status: 'True', type: UpToDate}
  - {lastTransitionTime: '2026-12-31T06:15:23Z', message: 'No activator is listening for this service. Look at the activator''s pods, beside the operator''s, and let the operator reach their port 9090.',
    observedGeneration: 1, reason: NoActivator, status: 'False', type: Wakeable}
  internalUrl: http://asleep.compatibility.svc
  models: []
  observedGeneration: 1
  readyReplicas: 0
  replicas: 0
  selector: serving.modelet.dev/name=asleep,serving.modelet.dev/traffic=service
  servingRevision: c8f00800
  url: http://asleep.compatibility.svc
  wantedRevision: c8f00800
---
apiVersion: v1
data: {format: '1', guidance.json: '{"format":1,"pin":{"digest":"sha256:abababababababababababababababababababababababababababababababab","locators":[{"etag":"\"1\""}],"newest":{"model":1}},"keep":null}',
  revision.json: '{"contract": "packed", "epoch": 0, "keep": null, "lost": false, "origin": null, "pin": {"digest": "sha256:abababababababababababababababababababababababababababababababab", "locators":
    [{"etag": "\"1\""}], "newest": {"model": 1}}, "promotion": 1, "refusal": null, "replaces": false, "rolledOut": true, "template": {"metadata": {"annotations": {"kubectl.kubernetes.io/default-container":
    "server", "serving.modelet.dev/settings": "{\"format\":1,\"models\":[{\"uri\":\"https://models.invalid/iris.onnx\"}],\"name\":\"asleep\",\"revision\":\"c8f00800\"}"}, "labels": {"serving.modelet.dev/name":
    "asleep", "serving.modelet.dev/revision": "c8f00800", "serving.modelet.dev/traffic": "service"}}, "spec": {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm":
    {"labelSelector": {"matchLabels": {"serving.modelet.dev/name": "asleep", "serving.modelet.dev/revision": "c8f00800"}}, "topologyKey": "kubernetes.io/hostname"}, "weight": 100}]}}, "automountServiceAccountToken":
    false, "containers": [{"command": ["modelet", "pod", "serve"], "image": "localhost/runtime:1", "livenessProbe": {"failureThreshold": 6, "httpGet": {"path": "/healthz", "port": "admin"}, "periodSeconds":
    10, "timeoutSeconds": 5}, "name": "server", "ports": [{"containerPort": 8080, "name": "http"}, {"containerPort": 8081, "name": "grpc"}, {"containerPort": 9090, "name": "admin"}], "readinessProbe": {"failureThreshold":
    3, "httpGet": {"path": "/readyz", "port": "admin"}, "periodSeconds": 2, "timeoutSeconds": 5}, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem":
    true}, "startupProbe": {"failureThreshold": 21600, "httpGet": {"path": "/healthz", "port": "admin"}, "periodSeconds": 1, "timeoutSeconds": 5}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy":
    "FallbackToLogsOnError", "volumeMounts": [{"mountPath": "/etc/modelet", "name": "modelet-settings", "readOnly": true}, {"mountPath": "/etc/modelet-revision", "name": "modelet-revision", "readOnly":
    true}, {"mountPath": "/var/lib/modelet", "name": "modelet-staging"}, {"mountPath": "/tmp", "name": "modelet-tmp"}]}], "enableServiceLinks": false, "initContainers": [{"command": ["modelet", "pod", "fetch"],
    "image": "localhost/runtime:1", "name": "fetch", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "terminationMessagePath":
    "/dev/termination-log", "terminationMessagePolicy": "FallbackToLogsOnError", "volumeMounts": [{"mountPath": "/etc/modelet", "name": "modelet-settings", "readOnly": true}, {"mountPath": "/etc/modelet-revision",
    "name": "modelet-revision", "readOnly": true}, {"mountPath": "/var/lib/modelet", "name": "modelet-staging"}, {"mountPath": "/tmp", "name": "modelet-tmp"}]}], "securityContext": {"runAsNonRoot": true,
    "seccompProfile": {"type": "RuntimeDefault"}}, "terminationGracePeriodSeconds": 50, "volumes": [{"downwardAPI": {"items": [{"fieldRef": {"fieldPath": "metadata.annotations[''serving.modelet.dev/settings'']"},
    "path": "settings.json"}, {"fieldRef": {"fieldPath": "metadata.namespace"}, "path": "namespace"}]}, "name": "modelet-settings"}, {"configMap": {"items": [{"key": "guidance.json", "path": "guidance.json"}],
    "name": "asleep-c8f00800"}, "name": "modelet-revision"}, {"emptyDir": {}, "name": "modelet-staging"}, {"emptyDir": {}, "name": "modelet-tmp"}]}}}'}
kind: ConfigMap
metadata:
  name: asleep-c8f00800
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: asleep, serving.modelet.dev/revision: c8f00800}
  annotations: {serving.modelet.dev/applied: 8cafe8918fe9f0a6}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: asleep, uid: c8aaea5a-a006-47f8-8ec8-16e63ba01227}
---
apiVersion: v1
data: {scale.json: '{"format":1,"replicas":0,"reason":"ScaledToZero","message":"From 1 to 0. No request came for 300 s.","since":1798697723,"routed":true,"routedSince":null,"podlessSince":null}'}
kind: ConfigMap
metadata:
  name: asleep-modelet
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: asleep}
  annotations: {serving.modelet.dev/applied: 116546850c011b42}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: asleep, uid: c8aaea5a-a006-47f8-8ec8-16e63ba01227}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: asleep-c8f00800
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: asleep, serving.modelet.dev/revision: c8f00800}
  annotations: {serving.modelet.dev/applied: 4fe4b0894187d752}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: asleep, uid: c8aaea5a-a006-47f8-8ec8-16e63ba01227}
spec:
  minReadySeconds: 5
  progressDeadlineSeconds: 600
  replicas: 0
  revisionHistoryLimit: 0
  selector:
    matchLabels: {serving.modelet.dev/name: asleep, serving.modelet.dev/revision: c8f00800}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}
    type: RollingUpdate
  template:
    metadata:
      annotations: {kubectl.kubernetes.io/default-container: server, serving.modelet.dev/settings: '{"format":1,"models":[{"uri":"https://models.invalid/iris.onnx"}],"name":"asleep","revision":"c8f00800"}'}
      labels: {serving.modelet.dev/name: asleep, serving.modelet.dev/revision: c8f00800, serving.modelet.dev/traffic: service}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels: {serving.modelet.dev/name: asleep, serving.modelet.dev/revision: c8f00800}
              topologyKey: kubernetes.io/hostname
            weight: 100
      automountServiceAccountToken: false
      containers:
      - command: [modelet, pod, serve]
        image: localhost/runtime:1
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet: {path: /healthz, port: admin, scheme: HTTP}
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 5
        name: server
        ports:
        - {containerPort: 8080, name: http, protocol: TCP}
        - {containerPort: 8081, name: grpc, protocol: TCP}
        - {containerPort: 9090, name: admin, protocol: TCP}
        readinessProbe:
          failureThreshold: 3
          httpGet: {path: /readyz, port: admin, scheme: HTTP}
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 5
        resources: {}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 21600
          httpGet: {path: /healthz, port: admin, scheme: HTTP}
          periodSeconds: 1
          successThreshold: 1
          timeoutSeconds: 5
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {mountPath: /etc/modelet, name: modelet-settings, readOnly: true}
        - {mountPath: /etc/modelet-revision, name: modelet-revision, readOnly: true}
        - {mountPath: /var/lib/modelet, name: modelet-staging}
        - {mountPath: /tmp, name: modelet-tmp}
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      initContainers:
      - command: [modelet, pod, fetch]
        image: localhost/runtime:1
        imagePullPolicy: IfNotPresent
        name: fetch
        resources: {}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          readOnlyRootFilesystem: true
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {mountPath: /etc/modelet, name: modelet-settings, readOnly: true}
        - {mountPath: /etc/modelet-revision, name: modelet-revision, readOnly: true}
        - {mountPath: /var/lib/modelet, name: modelet-staging}
        - {mountPath: /tmp, name: modelet-tmp}
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 50
      volumes:
      - downwardAPI:
          defaultMode: 420
          items:
          - fieldRef: {apiVersion: v1, fieldPath: 'metadata.annotations[''serving.modelet.dev/settings'']'}
            path: settings.json
          - fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
            path: namespace
        name: modelet-settings
      - configMap:
          defaultMode: 420
          items:
          - {key: guidance.json, path: guidance.json}
          name: asleep-c8f00800
        name: modelet-revision
      - emptyDir: {}
        name: modelet-staging
      - emptyDir: {}
        name: modelet-tmp
---
apiVersion: v1
kind: Service
metadata:
  name: asleep
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: asleep}
  annotations: {serving.modelet.dev/applied: 4007a36aef26789f}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: asleep, uid: c8aaea5a-a006-47f8-8ec8-16e63ba01227}
spec:
  internalTrafficPolicy: Cluster
  ipFamilies: [IPv4]
  ipFamilyPolicy: SingleStack
  ports:
  - {name: http, port: 80, protocol: TCP, targetPort: http}
  - {appProtocol: kubernetes.io/h2c, name: grpc, port: 8081, protocol: TCP, targetPort: grpc}
  selector: {serving.modelet.dev/name: asleep, serving.modelet.dev/traffic: service}
  sessionAffinity: None
  type: ClusterIP
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints: null
kind: EndpointSlice
metadata:
  name: asleep-modelet
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, endpointslice.kubernetes.io/managed-by: operator.serving.modelet.dev, kubernetes.io/service-name: asleep, serving.modelet.dev/name: asleep}
  annotations: {serving.modelet.dev/applied: 6f10f85e3de7c388, serving.modelet.dev/route: '{"format":1,"timeoutSeconds":600,"revision":"c8f00800","models":{}}'}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: asleep, uid: c8aaea5a-a006-47f8-8ec8-16e63ba01227}
ports:
- {name: http, port: 10000, protocol: TCP}
- {appProtocol: kubernetes.io/h2c, name: grpc, port: 10001, protocol: TCP}
