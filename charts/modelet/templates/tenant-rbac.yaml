{{- /* Values that are reused from an earlier release lack the setting. */}}
{{- if ne (toString .Values.aggregateRoles) "false" }}
{{ include "modelet.role" (list . (include "modelet.partName" (list . "view")) "") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  # Kubernetes passes view's rules on to edit, and edit's to admin.
  - apiGroups: [serving.modelet.dev]
    resources: [inferenceservices, inferenceservices/status, inferenceservices/scale]
    verbs: [get, list, watch]
---
{{ include "modelet.role" (list . (include "modelet.partName" (list . "edit")) "") }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  # Not the status, which others trust to be the operator's.
  - apiGroups: [serving.modelet.dev]
    resources: [inferenceservices]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [serving.modelet.dev]
    resources: [inferenceservices/scale]
    verbs: [update, patch]
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $policy := include "modelet.partName" (list . "routes") }}
---
# edit may not create routes, so it must not have the operator create them either.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "modelet.roleMetadata" (list . $policy "") }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [serving.modelet.dev]
        apiVersions: [v1]
        resources: [inferenceservices]
        operations: [CREATE, UPDATE]
  # Whoever has the verb expose, or all verbs, was given more than edit. An expression can afford
  # only two checks, so this one is not among the validations.
  matchConditions:
    - name: routes-change
      expression: >-
        has(object.spec.expose) && has(object.spec.expose.gateway) &&
        (oldObject == null || !has(oldObject.spec.expose) || oldObject.spec.expose != object.spec.expose) &&
        !authorizer.group('serving.modelet.dev').resource('inferenceservices').namespace(request.namespace).check('expose').allowed()
  validations:
    - expression: >-
        (has(object.spec.expose.grpcHost) ? ['httproutes', 'grpcroutes'] : ['httproutes']).all(routes,
        authorizer.group('gateway.networking.k8s.io').resource(routes).namespace(request.namespace).check('create').allowed())
      reason: Forbidden
      message: >-
        spec.expose.gateway makes routes, and you may not create HTTPRoutes, or with grpcHost
        GRPCRoutes, in this namespace. Ask for that right or for the verb 'expose' on
        inferenceservices, or use spec.expose.ingress
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "modelet.roleMetadata" (list . $policy "") }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
{{- end }}
