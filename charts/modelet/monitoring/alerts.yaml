# A Prometheus rule file. docs/operations/monitoring.md lists the target labels that it needs.
groups:
  - name: modelet-models
    # Only inference counts: probes would dilute the share, and get 503 from a pod that is stopping.
    # Each role is judged alone, or a canary with a small share could fail unseen.
    rules:
      - alert: ModeletRequestsFailing
        expr: |
          sum by (namespace, service, role) (rate(modelet_requests_total{
            operation=~"predict|classify|regress|multi_inference|infer|embed|rerank",
            code=~"424|500|INTERNAL"}[5m]))
          / sum by (namespace, service, role) (rate(modelet_requests_total{
            operation=~"predict|classify|regress|multi_inference|infer|embed|rerank"}[5m]))
          > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A model fails on requests that it accepted.
          description: >-
            The {{ $labels.role }} pods of {{ $labels.namespace }}/{{ $labels.service }} fail
            {{ $value | humanizePercentage }} of their requests. Read
            `kubectl logs -n {{ $labels.namespace }} -l serving.modelet.dev/name={{ $labels.service }}`,
            and go back if a change caused it.

      - alert: ModeletOverloaded
        # The protocols differ in their codes for a full queue and a missed deadline.
        expr: |
          sum by (namespace, service, role) (rate(modelet_requests_total{
            operation=~"predict|classify|regress|multi_inference|infer|embed|rerank",
            code=~"429|503|504|UNAVAILABLE|RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED"}[5m]))
          / sum by (namespace, service, role) (rate(modelet_requests_total{
            operation=~"predict|classify|regress|multi_inference|infer|embed|rerank"}[5m]))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A service has more requests than it can answer in time.
          description: >-
            The {{ $labels.role }} pods of {{ $labels.namespace }}/{{ $labels.service }} refuse or
            time out {{ $value | humanizePercentage }} of their requests. Raise replicas or
            autoscaling.maxReplicas, or give each pod more CPU.

      - alert: ModeletWorkerRestarted
        # One is enough: the pod stays ready, and few requests fail, so no other alert would tell.
        expr: |
          sum by (namespace, service, role, reason) (
            increase(modelet_worker_restarts_total[15m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A process that runs a model had to be replaced.
          description: >-
            A worker in the {{ $labels.role }} pods of {{ $labels.namespace }}/{{ $labels.service }}
            restarted in the last 15 minutes, with the reason {{ $labels.reason }}. Read
            `kubectl logs -n {{ $labels.namespace }} -l serving.modelet.dev/name={{ $labels.service }}`.

      - alert: ModeletCaptureFailing
        expr: |
          sum by (namespace, service, role) (
            rate(modelet_capture_writes_total{outcome="failed"}[5m])) > 0
          or sum by (namespace, service, role) (
            rate(modelet_capture_requests_total{outcome="no_room"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Captured requests are not reaching their store.
          description: >-
            The {{ $labels.role }} pods of {{ $labels.namespace }}/{{ $labels.service }} cannot write
            their records, or not fast enough. Their log says what the store answered.

      - alert: ModeletPodsNotScraped
        expr: max by (namespace, service) (up{job="modelet-models"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A service's other alerts cannot fire.
          description: >-
            Prometheus can read none of the ready pods of
            {{ $labels.namespace }}/{{ $labels.service }}. Let it reach their port 9090, as with the
            chart's networkPolicy.scrapers.

  - name: modelet-operator
    rules:
      - alert: ModeletOperatorDown
        expr: absent(modelet_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No operator is acting.
          description: >-
            Models go on serving, but nothing rolls out, scales or wakes. Look at
            `kubectl get pods -A -l app.kubernetes.io/name=modelet-operator`, and at their logs.

      - alert: ModeletOperatorFailing
        expr: sum(rate(modelet_operator_reconcile_seconds_count{result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The operator keeps failing to update a service.
          description: Its log names the service and the error.

      - alert: ModeletServicesNotReady
        # Every replica reports all services. Reasons are summed, as a failing pod's keeps changing.
        expr: |
          max(sum by (instance) (modelet_operator_services{ready="False", reason!="RollingOut"})) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A service is not serving what its spec asks for.
          description: >-
            InferenceServices that are not ready: {{ $value }}. `kubectl get msvc -A` shows which,
            and `kubectl describe msvc` why.

  - name: modelet-activator
    rules:
      - alert: ModeletActivatorDown
        expr: absent(up{job="modelet-activator"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No activator is running.
          description: >-
            Services at zero cannot be called. Look at
            `kubectl get pods -A -l app.kubernetes.io/name=modelet-activator`, and at their logs.

      - alert: ModeletNotWaking
        # Longer than the window, so that one burst at a cold start does not fire it.
        expr: |
          sum by (namespace, service) (
            rate(modelet_activator_refused_total{cause!~"slow_body|closed"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The activator keeps turning a service's requests away.
          description: >-
            {{ $labels.namespace }}/{{ $labels.service }} has no pod that takes them.
            `kubectl describe msvc {{ $labels.service }} -n {{ $labels.namespace }}` says why.
