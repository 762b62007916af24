apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: canary, namespace: compatibility, uid: a2b6ce41-521d-4e88-8d15-8e59c74127b8, generation: 1}
spec:
  canary:
    model: {uri: 's3://models/next'}
    percent: 10
  model: {uri: 'https://models.invalid/iris.onnx'}
  replicas: 1
status:
  canary: {readyReplicas: 1, servingRevision: e9771a81, wantedRevision: e9771a81}
  conditions:
  - {lastTransitionTime: '2026-12-31T06:15:23Z', message: Revision c8f00800 is serving., observedGeneration: 1, reason: Serving, status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-31T06:15:22Z', message: 'Requests are answered at http://canary.compatibility.svc.', observedGeneration: 1, reason: Serving, status: 'True', type: Available}
  - {lastTransitionTime: '2026-12-31T06:15:22Z', message: '', observedGeneration: 1, reason: Serving, status: 'False', type: Stalled}
  - {lastTransitionTime: '2026-12-31T06:15:22Z', message: 1 of 1 replica ready., observedGeneration: 1, reason: AllReplicasReady, status: 'True', type: Scaled}
  - {lastTransitionTime: '2026-12-31T06:15:22Z', message: The pods have the operator's present image and defaults., observedGeneration: 1, reason: Current, status: 'True', type: UpToDate}
  - {lastTransitionTime: '2026-12-31T06:15:23Z', message: Revision e9771a81 answers 10% of requests., observedGeneration: 1, reason: Serving, status: 'True', type: CanaryServing}
  internalUrl: http://canary.compatibility.svc
  models:
  - {digest: 'sha256:abababababababababababababababababababababababababababababababab', name: canary, revision: c8f00800}
  - {digest: 'sha256:abababababababababababababababababababababababababababababababab', name: canary, revision: e9771a81}
  observedGeneration: 1
  readyReplicas: 1
  replicas: 1
  selector: serving.modelet.dev/name=canary,serving.modelet.dev/traffic=service
  servingRevision: c8f00800
  url: http://canary.compatibility.svc
  wantedRevision: c8f00800
---
apiVersion: v1
data: {format: '1', guidance.json: '{"format":1,"pin":{"digest":"sha256:abababababababababababababababababababababababababababababababab","locators":[{"etag":"\"1\""}],"newest":{"model":1}},"keep":null,"canary":{"percent":10,"host":"canary-canary-e100fbce.compatibility.svc"}}',
  revision.json: '{"canary": {"host": "canary-canary-e100fbce.compatibility.svc", "percent": 10}, "contract": "packed", "epoch": 0, "keep": null, "lost": false, "origin": null, "pin": {"digest": "sha256:abababababababababababababababababababababababababababababababab",
    "locators": [{"etag": "\"1\""}], "newest": {"model": 1}}, "promotion": 1, "refusal": null, "replaces": false, "rolledOut": true, "template": {"metadata": {"annotations": {"kubectl.kubernetes.io/default-container":
    "server", "serving.modelet.dev/settings": "{\"format\":1,\"models\":[{\"uri\":\"https://models.invalid/iris.onnx\"}],\"name\":\"canary\",\"revision\":\"c8f00800\"}"}, "labels": {"serving.modelet.dev/name":
    "canary", "serving.modelet.dev/revision": "c8f00800", "serving.modelet.dev/traffic": "service"}}, "spec": {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm":
    {"labelSelector": {"matchLabels": {"serving.modelet.dev/name": "canary", "serving.modelet.dev/revision": "c8f00800"}}, "topologyKey": "kubernetes.io/hostname"}, "weight": 100}]}}, "automountServiceAccountToken":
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
    "name": "canary-c8f00800"}, "name": "modelet-revision"}, {"emptyDir": {}, "name": "modelet-staging"}, {"emptyDir": {}, "name": "modelet-tmp"}]}}}'}
kind: ConfigMap
metadata:
  name: canary-c8f00800
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: canary, serving.modelet.dev/revision: c8f00800}
  annotations: {serving.modelet.dev/applied: 6711da7ad91138f3}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: canary, uid: a2b6ce41-521d-4e88-8d15-8e59c74127b8}
---
apiVersion: v1
data: {format: '1', guidance.json: '{"format":1,"pin":{"digest":"sha256:abababababababababababababababababababababababababababababababab","locators":[{"etag":"\"1\""}],"newest":{"model":1}},"keep":null}',
  revision.json: '{"contract": "packed", "epoch": 0, "keep": null, "lost": false, "origin": null, "pin": {"digest": "sha256:abababababababababababababababababababababababababababababababab", "locators":
    [{"etag": "\"1\""}], "newest": {"model": 1}}, "promotion": 1, "refusal": null, "replaces": false, "rolledOut": true, "template": {"metadata": {"annotations": {"kubectl.kubernetes.io/default-container":
    "server", "serving.modelet.dev/settings": "{\"canaryOf\":\"c8f00800\",\"format\":1,\"models\":[{\"uri\":\"s3://models/next\"}],\"name\":\"canary\",\"revision\":\"e9771a81\"}"}, "labels": {"serving.modelet.dev/name":
    "canary", "serving.modelet.dev/revision": "e9771a81", "serving.modelet.dev/traffic": "canary"}}, "spec": {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm":
    {"labelSelector": {"matchLabels": {"serving.modelet.dev/name": "canary", "serving.modelet.dev/revision": "e9771a81"}}, "topologyKey": "kubernetes.io/hostname"}, "weight": 100}]}}, "automountServiceAccountToken":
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
    "name": "canary-e9771a81"}, "name": "modelet-revision"}, {"emptyDir": {}, "name": "modelet-staging"}, {"emptyDir": {}, "name": "modelet-tmp"}]}}}'}
kind: ConfigMap
metadata:
  name: canary-e9771a81
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: canary, serving.modelet.dev/revision: e9771a81}
  annotations: {serving.modelet.dev/applied: cb76fac2ea940221}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: canary, uid: a2b6ce41-521d-4e88-8d15-8e59c74127b8}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: canary-c8f00800
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: canary, serving.modelet.dev/revision: c8f00800}
  annotations: {serving.modelet.dev/applied: 713b648b1774e322}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: canary, uid: a2b6ce41-521d-4e88-8d15-8e59c74127b8}
spec:
  minReadySeconds: 5
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 0
  selector:
    matchLabels: {serving.modelet.dev/name: canary, serving.modelet.dev/revision: c8f00800}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}
    type: RollingUpdate
  template:
    metadata:
      annotations: {kubectl.kubernetes.io/default-container: server, serving.modelet.dev/settings: '{"format":1,"models":[{"uri":"https://models.invalid/iris.onnx"}],"name":"canary","revision":"c8f00800"}'}
      labels: {serving.modelet.dev/name: canary, serving.modelet.dev/revision: c8f00800, serving.modelet.dev/traffic: service}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels: {serving.modelet.dev/name: canary, serving.modelet.dev/revision: c8f00800}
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
          name: canary-c8f00800
        name: modelet-revision
      - emptyDir: {}
        name: modelet-staging
      - emptyDir: {}
        name: modelet-tmp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: canary-e9771a81
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: canary, serving.modelet.dev/revision: e9771a81, serving.modelet.dev/traffic: canary}
  annotations: {serving.modelet.dev/applied: 29fabb94bd9d1223}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: canary, uid: a2b6ce41-521d-4e88-8d15-8e59c74127b8}
spec:
  minReadySeconds: 5
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 0
  selector:
    matchLabels: {serving.modelet.dev/name: canary, serving.modelet.dev/revision: e9771a81}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}
    type: RollingUpdate
  template:
    metadata:
      annotations: {kubectl.kubernetes.io/default-container: server, serving.modelet.dev/settings: '{"canaryOf":"c8f00800","format":1,"models":[{"uri":"s3://models/next"}],"name":"canary","revision":"e9771a81"}'}
      labels: {serving.modelet.dev/name: canary, serving.modelet.dev/revision: e9771a81, serving.modelet.dev/traffic: canary}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels: {serving.modelet.dev/name: canary, serving.modelet.dev/revision: e9771a81}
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
          name: canary-e9771a81
        name: modelet-revision
      - emptyDir: {}
        name: modelet-staging
      - emptyDir: {}
        name: modelet-tmp
---
apiVersion: v1
kind: Service
metadata:
  name: canary
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: canary}
  annotations: {serving.modelet.dev/applied: 35faa292fcc09993}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: canary, uid: a2b6ce41-521d-4e88-8d15-8e59c74127b8}
spec:
  internalTrafficPolicy: Cluster
  ipFamilies: [IPv4]
  ipFamilyPolicy: SingleStack
  ports:
  - {name: http, port: 80, protocol: TCP, targetPort: http}
  - {appProtocol: kubernetes.io/h2c, name: grpc, port: 8081, protocol: TCP, targetPort: grpc}
  selector: {serving.modelet.dev/name: canary, serving.modelet.dev/traffic: service}
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  name: canary-canary-e100fbce
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: canary}
  annotations: {serving.modelet.dev/applied: 352a0e48c1c16993}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: canary, uid: a2b6ce41-521d-4e88-8d15-8e59c74127b8}
spec:
  clusterIP: None
  clusterIPs: [None]
  internalTrafficPolicy: Cluster
  ipFamilies: [IPv4]
  ipFamilyPolicy: SingleStack
  ports:
  - {name: http, port: 8080, protocol: TCP, targetPort: 8080}
  selector: {serving.modelet.dev/name: canary, serving.modelet.dev/traffic: canary}
  sessionAffinity: None
  type: ClusterIP
