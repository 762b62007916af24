apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: ready, namespace: compatibility, uid: 7f772340-52d2-42ce-89e0-249a022d0ab2, generation: 1}
spec:
  expose:
    host: ready.example.com
    ingress: {}
  model: {uri: 'https://models.invalid/iris.onnx'}
  replicas: 2
status:
  conditions:
  - {lastTransitionTime: '2026-12-31T06:15:21Z', message: Revision c8f00800 is serving., observedGeneration: 1, reason: Serving, status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-31T06:15:21Z', message: 'Requests are answered at http://ready.compatibility.svc.', observedGeneration: 1, reason: Serving, status: 'True', type: Available}
  - {lastTransitionTime: '2026-12-31T06:15:20Z', message: '', observedGeneration: 1, reason: Serving, status: 'False', type: Stalled}
  - {lastTransitionTime: '2026-12-31T06:15:21Z', message: 2 of 2 replicas ready., observedGeneration: 1, reason: AllReplicasReady, status: 'True', type: Scaled}
  - {lastTransitionTime: '2026-12-31T06:15:21Z', message: The pods have the operator's present image and defaults., observedGeneration: 1, reason: Current, status: 'True', type: UpToDate}
  - {lastTransitionTime: '2026-12-31T06:15:20Z', message: 'No controller has given Ingress ready-modelet an address. If this lasts, see that the controller runs, and that it publishes its address.', observedGeneration: 1,
    reason: AwaitingController, status: 'False', type: Exposed}
  internalUrl: http://ready.compatibility.svc
  models:
  - {digest: 'sha256:abababababababababababababababababababababababababababababababab', name: ready, revision: c8f00800}
  observedGeneration: 1
  readyReplicas: 2
  replicas: 2
  selector: serving.modelet.dev/name=ready,serving.modelet.dev/traffic=service
  servingRevision: c8f00800
  url: http://ready.example.com
  wantedRevision: c8f00800
---
apiVersion: v1
data: {format: '1', guidance.json: '{"format":1,"pin":{"digest":"sha256:abababababababababababababababababababababababababababababababab","locators":[{"etag":"\"1\""}],"newest":{"model":1}},"keep":null}',
  revision.json: '{"contract": "packed", "epoch": 0, "keep": null, "lost": false, "origin": null, "pin": {"digest": "sha256:abababababababababababababababababababababababababababababababab", "locators":
    [{"etag": "\"1\""}], "newest": {"model": 1}}, "promotion": 1, "refusal": null, "replaces": false, "rolledOut": true, "template": {"metadata": {"annotations": {"kubectl.kubernetes.io/default-container":
    "server", "serving.modelet.dev/settings": "{\"format\":1,\"models\":[{\"uri\":\"https://models.invalid/iris.onnx\"}],\"name\":\"ready\",\"revision\":\"c8f00800\"}"}, "labels": {"serving.modelet.dev/name":
    "ready", "serving.modelet.dev/revision": "c8f00800", "serving.modelet.dev/traffic": "service"}}, "spec": {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm":
    {"labelSelector": {"matchLabels": {"serving.modelet.dev/name": "ready", "serving.modelet.dev/revision": "c8f00800"}}, "topologyKey": "kubernetes.io/hostname"}, "weight": 100}]}}, "automountServiceAccountToken":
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
    "name": "ready-c8f00800"}, "name": "modelet-revision"}, {"emptyDir": {}, "name": "modelet-staging"}, {"emptyDir": {}, "name": "modelet-tmp"}]}}}'}
kind: ConfigMap
metadata:
  name: ready-c8f00800
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: ready, serving.modelet.dev/revision: c8f00800}
  annotations: {serving.modelet.dev/applied: cab4e164e153a3eb}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: ready, uid: 7f772340-52d2-42ce-89e0-249a022d0ab2}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ready-c8f00800
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: ready, serving.modelet.dev/revision: c8f00800}
  annotations: {serving.modelet.dev/applied: 3eec703802d718f4}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: ready, uid: 7f772340-52d2-42ce-89e0-249a022d0ab2}
spec:
  minReadySeconds: 5
  progressDeadlineSeconds: 600
  replicas: 2
  revisionHistoryLimit: 0
  selector:
    matchLabels: {serving.modelet.dev/name: ready, serving.modelet.dev/revision: c8f00800}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}
    type: RollingUpdate
  template:
    metadata:
      annotations: {kubectl.kubernetes.io/default-container: server, serving.modelet.dev/settings: '{"format":1,"models":[{"uri":"https://models.invalid/iris.onnx"}],"name":"ready","revision":"c8f00800"}'}
      labels: {serving.modelet.dev/name: ready, serving.modelet.dev/revision: c8f00800, serving.modelet.dev/traffic: service}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels: {serving.modelet.dev/name: ready, serving.modelet.dev/revision: c8f00800}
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
          name: ready-c8f00800
        name: modelet-revision
      - emptyDir: {}
        name: modelet-staging
      - emptyDir: {}
        name: modelet-tmp
---
apiVersion: v1
kind: Service
metadata:
  name: ready
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: ready}
  annotations: {serving.modelet.dev/applied: 751f7953defadaf4}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: ready, uid: 7f772340-52d2-42ce-89e0-249a022d0ab2}
spec:
  internalTrafficPolicy: Cluster
  ipFamilies: [IPv4]
  ipFamilyPolicy: SingleStack
  ports:
  - {name: http, port: 80, protocol: TCP, targetPort: http}
  - {appProtocol: kubernetes.io/h2c, name: grpc, port: 8081, protocol: TCP, targetPort: grpc}
  selector: {serving.modelet.dev/name: ready, serving.modelet.dev/traffic: service}
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ready-modelet
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: ready}
  annotations: {serving.modelet.dev/applied: af12e42795eb87e5}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: ready, uid: 7f772340-52d2-42ce-89e0-249a022d0ab2}
spec:
  minAvailable: 1
  selector:
    matchLabels: {serving.modelet.dev/name: ready, serving.modelet.dev/traffic: service}
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: ready-modelet
  namespace: compatibility
  labels: {app.kubernetes.io/managed-by: modelet, serving.modelet.dev/name: ready}
  annotations: {serving.modelet.dev/applied: 06624a81978064e2}
  ownerReferences:
  - {apiVersion: serving.modelet.dev/v1, controller: true, kind: InferenceService, name: ready, uid: 7f772340-52d2-42ce-89e0-249a022d0ab2}
spec:
  rules:
  - host: ready.example.com
    http:
      paths:
      - backend:
          service:
            name: ready
            port: {number: 80}
        path: /
        pathType: Prefix
