apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: refused, namespace: compatibility, uid: 4b5a1db1-7519-468a-b8ee-c74402656c12, generation: 2}
spec:
  model: {uri: 's3://models/next'}
  replicas: 1
status:
  conditions:
  - {lastTransitionTime: '2026-12-31T06:15:26Z', message: Revision f8e9c345 is refused. An output is gone. Revision c8f00800 goes on serving., observedGeneration: 2, reason: ContractBroken, status: 'False',
    type: Ready}
  - {lastTransitionTime: '2026-12-31T06:15:24Z', message: 'Requests are answered at http://refused.compatibility.svc.', observedGeneration: 2, reason: Serving, status: 'True', type: Available}
  - {lastTransitionTime: '2026-12-31T06:15:27Z', message: Revision f8e9c345 is refused. An output is gone. Revision c8f00800 goes on serving., observedGeneration: 2, reason: ContractBroken, status: 'True',
    type: Stalled}
  - {lastTransitionTime: '2026-12-31T06:15:24Z', message: 1 of 1 replica ready., observedGeneration: 2, reason: AllReplicasReady, status: 'True', type: Scaled}
  - {lastTransitionTime: '2026-12-31T06:15:26Z', message: 'Revision c8f00800 serves, and the spec has changed since.', observedGeneration: 2, reason: OlderRevision, status: 'False', type: UpToDate}
  internalUrl: http://refused.compatibility.svc
  models:
  - {digest: 'sha256:abababababababababababababababababababababababababababababababab', name: refused, revision: c8f00800}
  observedGeneration: 2
  readyReplicas: 1
  replicas: 1
  selector: serving.modelet.dev/name=refused,serving.modelet.dev/traffic=service
  servingRevision: c8f00800
  url: http://refused.compatibility.svc
  wantedRevision: f8e9c345
---
apiVersion: v1
data: {format: '1', guidance.json: '{"format":1,"pin":{"digest":"sha256:abababababababababababababababababababababababababababababababab","locators":[{"etag":"\"1\""}],"newest":{"model":1}},"keep":null}',
  revision.json: '{"contract": "packed", "epoch": 0, "keep": null, "lost": false, "origin": null, "pin": {"digest": "sha256:abababababababababababababababababababababababababababababababab", "locators":
    [{"etag": "\"1\""}], "newest": {"model": 1}}, "promotion": 1, "refusal": null, "replaces": false, "rolledOut": true, "template": {"metadata": {"annotations": {"kubectl.kubernetes.io/default-container":
    "server", "serving.modelet.dev/settings": "{\"format\":1,\"models\":[{\"uri\":\"https://models.invalid/iris.onnx\"}],\"name\":\"refused\",\"revision\":\"c8f00800\"}"}, "labels": {"serving.modelet.dev/name":
    "refused", "serving.modelet.dev/revision": "c8f00800", "serving.modelet.dev/traffic": "service"}}, "spec": {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm":
    {"labelSelector": {"matchLabels": {"serving.modelet.dev/name": "refused", "serving.modelet.dev/revision": "c8f00800"}}, "topologyKey": "kubernetes.io/hostname"}, "weight": 100}]}}, "automountServiceAccountToken":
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
    "name": "refused-c8f00800"}, "name": "modelet-revision"}, {"emptyDir": {}, "name": "modelet-staging"}, {"emptyDir": {}, "name": "modelet-tmp"}]}}}'}
kind: ConfigMap
metadata:
  name: refused-c8f00800
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: refused, serving.modelet.dev/revision: c8f00800}
  annotations: {serving.modelet.dev/applied: 4ffb1440155d6b89}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: refused, uid: 4b5a1db1-7519-468a-b8ee-c74402656c12}
---
apiVersion: v1
data: {format: '1', guidance.json: '{"format":1,"pin":null,"keep":{"revision":"c8f00800","contract":"packed"}}', revision.json: '{"contract": null, "epoch": 0, "keep": {"contract": "packed", "revision":
    "c8f00800"}, "lost": false, "origin": null, "pin": null, "promotion": 0, "refusal": {"attempts": 1, "message": "An output is gone.", "reason": "ContractBroken", "retryAt": 4102444800}, "replaces": false,
    "rolledOut": false, "template": {"metadata": {"annotations": {"kubectl.kubernetes.io/default-container": "server", "serving.modelet.dev/settings": "{\"format\":1,\"models\":[{\"uri\":\"s3://models/next\"}],\"name\":\"refused\",\"revision\":\"f8e9c345\"}"},
    "labels": {"serving.modelet.dev/name": "refused", "serving.modelet.dev/revision": "f8e9c345", "serving.modelet.dev/traffic": "service"}}, "spec": {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution":
    [{"podAffinityTerm": {"labelSelector": {"matchLabels": {"serving.modelet.dev/name": "refused", "serving.modelet.dev/revision": "f8e9c345"}}, "topologyKey": "kubernetes.io/hostname"}, "weight": 100}]}},
    "automountServiceAccountToken": false, "containers": [{"command": ["modelet", "pod", "serve"], "image": "localhost/runtime:1", "livenessProbe": {"failureThreshold": 6, "httpGet": {"path": "/healthz",
    "port": "admin"}, "periodSeconds": 10, "timeoutSeconds": 5}, "name": "server", "ports": [{"containerPort": 8080, "name": "http"}, {"containerPort": 8081, "name": "grpc"}, {"containerPort": 9090, "name":
    "admin"}], "readinessProbe": {"failureThreshold": 3, "httpGet": {"path": "/readyz", "port": "admin"}, "periodSeconds": 2, "timeoutSeconds": 5}, "securityContext": {"allowPrivilegeEscalation": false,
    "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}, "startupProbe": {"failureThreshold": 21600, "httpGet": {"path": "/healthz", "port": "admin"}, "periodSeconds": 1, "timeoutSeconds":
    5}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "FallbackToLogsOnError", "volumeMounts": [{"mountPath": "/etc/modelet", "name": "modelet-settings", "readOnly": true},
    {"mountPath": "/etc/modelet-revision", "name": "modelet-revision", "readOnly": true}, {"mountPath": "/var/lib/modelet", "name": "modelet-staging"}, {"mountPath": "/tmp", "name": "modelet-tmp"}]}], "enableServiceLinks":
    false, "initContainers": [{"command": ["modelet", "pod", "fetch"], "image": "localhost/runtime:1", "name": "fetch", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": true}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "FallbackToLogsOnError", "volumeMounts": [{"mountPath": "/etc/modelet", "name": "modelet-settings",
    "readOnly": true}, {"mountPath": "/etc/modelet-revision", "name": "modelet-revision", "readOnly": true}, {"mountPath": "/var/lib/modelet", "name": "modelet-staging"}, {"mountPath": "/tmp", "name": "modelet-tmp"}]}],
    "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "terminationGracePeriodSeconds": 50, "volumes": [{"downwardAPI": {"items": [{"fieldRef": {"fieldPath": "metadata.annotations[''serving.modelet.dev/settings'']"},
    "path": "settings.json"}, {"fieldRef": {"fieldPath": "metadata.namespace"}, "path": "namespace"}]}, "name": "modelet-settings"}, {"configMap": {"items": [{"key": "guidance.json", "path": "guidance.json"}],
    "name": "refused-f8e9c345"}, "name": "modelet-revision"}, {"emptyDir": {}, "name": "modelet-staging"}, {"emptyDir": {}, "name": "modelet-tmp"}]}}}'}
kind: ConfigMap
metadata:
  name: refused-f8e9c345
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: refused, serving.modelet.dev/revision: f8e9c345}
  annotations: {serving.modelet.dev/applied: c280600ca014943d}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: refused, uid: 4b5a1db1-7519-468a-b8ee-c74402656c12}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: refused-c8f00800
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: refused, serving.modelet.dev/revision: c8f00800}
  annotations: {serving.modelet.dev/applied: 7c753e4ddf573e35}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: refused, uid: 4b5a1db1-7519-468a-b8ee-c74402656c12}
spec:
  minReadySeconds: 5
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 0
  selector:
    matchLabels: {serving.modelet.dev/name: refused, serving.modelet.dev/revision: c8f00800}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}
    type: RollingUpdate
  template:
    metadata:
      annotations: {kubectl.kubernetes.io/default-container: server, serving.modelet.dev/settings: '{"format":1,"models":[{"uri":"https://models.invalid/iris.onnx"}],"name":"refused","revision":"c8f00800"}'}
      labels: {serving.modelet.dev/name: refused, serving.modelet.dev/revision: c8f00800, serving.modelet.dev/traffic: service}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels: {serving.modelet.dev/name: refused, serving.modelet.dev/revision: c8f00800}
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
          name: refused-c8f00800
        name: modelet-revision
      - emptyDir: {}
        name: modelet-staging
      - emptyDir: {}
        name: modelet-tmp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: refused-f8e9c345
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: refused, serving.modelet.dev/revision: f8e9c345}
  annotations: {serving.modelet.dev/applied: 3f4a536cc97d5dff}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: refused, uid: 4b5a1db1-7519-468a-b8ee-c74402656c12}
spec:
  minReadySeconds: 5
  progressDeadlineSeconds: 600
  replicas: 0
  revisionHistoryLimit: 0
  selector:
    matchLabels: {serving.modelet.dev/name: refused, serving.modelet.dev/revision: f8e9c345}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}
    type: RollingUpdate
  template:
    metadata:
      annotations: {kubectl.kubernetes.io/default-container: server, serving.modelet.dev/settings: '{"format":1,"models":[{"uri":"s3://models/next"}],"name":"refused","revision":"f8e9c345"}'}
      labels: {serving.modelet.dev/name: refused, serving.modelet.dev/revision: f8e9c345, serving.modelet.dev/traffic: service}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels: {serving.modelet.dev/name: refused, serving.modelet.dev/revision: f8e9c345}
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
          name: refused-f8e9c345
        name: modelet-revision
      - emptyDir: {}
        name: modelet-staging
      - emptyDir: {}
        name: modelet-tmp
---
apiVersion: v1
kind: Service
metadata:
  name: refused
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: refused}
  annotations: {serving.modelet.dev/applied: 97226a0e8a144e15}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: refused, uid: 4b5a1db1-7519-468a-b8ee-c74402656c12}
spec:
  internalTrafficPolicy: Cluster
  ipFamilies: [IPv4]
  ipFamilyPolicy: SingleStack
  ports:
  - {name: http, port: 80, protocol: TCP, targetPort: http}
  - {appProtocol: kubernetes.io/h2c, name: grpc, port: 8081, protocol: TCP, targetPort: grpc}
  selector: {serving.modelet.dev/name: refused, serving.modelet.dev/traffic: service}
  sessionAffinity: None
  type: ClusterIP
