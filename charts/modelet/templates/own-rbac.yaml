{{- /* What the operator may do in its own namespace, whichever ones it watches. */}}
{{- $operator := include "modelet.fullname" . }}
{{- $name := trimSuffix "-operator" $operator | printf "%s-own" }}
{{ include "modelet.role" (list . $name .Release.Namespace) }}
rules:
  # Taking, renewing and handing over the Lease that says which operator acts.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $operator }}]
    verbs: [get, update]
  # The ledger of which service has which of the activator's ports.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $operator }}-ports]
    verbs: [get, update]
  # The first operator makes both. RBAC cannot tie create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  # The uninstall hook stops the operator, and takes its place.
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [{{ $operator }}]
    verbs: [patch]
  # Finds the activator's pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
{{ include "modelet.binding" (list . $name .Release.Namespace $operator) }}
